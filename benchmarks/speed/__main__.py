"""Time every feature, through Python and the command line, at three sizes and beside its peer."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..results_page import ResultsPage, create_parser
from . import combining, learning, proofs, reading, rule_files, scoring
from .context import BenchmarkContext
from .jobs import JOBS, Job
from .timing import Measurement, measure_workload

SECTIONS = {
    "Start, read and report": reading,
    "Import, predict and export": scoring,
    "Learn": learning,
    "Combine": combining,
    "Rule files": rule_files,
    "Proofs and explanations": proofs,
}
RESULTS_PATH = Path(__file__).parents[2] / "build" / "speed.json"
HEADER = ["job", "size", "Python", "MB", "peer", "MB", "ratio", "command", "MB", "cold"]
METHOD = """\
- Each job has a small size, the usual one, and about ten times that. Times are by the clock, on every core.
- **Python** and **peer** each run in a process of their own, and the best of several calls counts. So does the best
  of a peer's settings. A peer is stopped after {timeout:g} s. Where both sides give answers, they must agree.
- **ratio** is the peer's time over Conjoin's. Losses are in bold; [the comparison with peers](../peers.md) says why.
- **command** is the whole process: start-up, reading the files, the job, and writing the result.
- **cold** is the same with Numba's cache empty, given for the first size that has to compile.
- **MB** is the peak memory of the whole process, with its libraries and inputs."""
PEER_INTERPRETERS = {
    "veritas": "a Python 3.14 that has dtai-veritas",
    "pyoperon": "a Python 3.14 that has pyoperon and scikit-learn",
    "orbital": "a Python that has orbital, and this scikit-learn",
    "ocean": "a Python that has oceanpy, and this scikit-learn and XGBoost",
    "pysubgroup": "a Python that has pysubgroup",
    "imodels": "a Python that has imodels, numba and six",
}


def parse_arguments() -> argparse.Namespace:
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="*", help="time the jobs with one of these in their name, and keep the rest")
    parser.add_argument("--limit", type=float, default=20.0, help="the timeout of a peer, in seconds")
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="the Rscript of an R that has C50")
    for peer, description in PEER_INTERPRETERS.items():
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=description)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    interpreters = {name: getattr(arguments, name) for name in ("rscript", *PEER_INTERPRETERS)}
    results = {}
    if arguments.only is not None and RESULTS_PATH.exists():
        results = json.loads(RESULTS_PATH.read_text())
    RESULTS_PATH.parent.mkdir(exist_ok=True)
    for job in JOBS:
        if arguments.only is not None and not any(word in job.name for word in arguments.only):
            continue
        with tempfile.TemporaryDirectory() as directory:
            context = BenchmarkContext(arguments.data, Path(directory), arguments.limit, **interpreters)
            results[job.name] = list(measure_job(job, context))
        RESULTS_PATH.write_text(json.dumps(results))
    if all(job.name in results for job in JOBS):
        write_page(results, arguments.limit)


def measure_job(job: Job, context: BenchmarkContext) -> Iterator[list[Any]]:
    """Measure `job` in `context`, printing and yielding one table row for each size."""
    for size in job.sizes:
        result = measure_workload(job.prepare(context, size), context)
        row = [
            job.name if size == job.sizes[0] else "",
            format_size(size, job.unit),
            *format_measurement(result.call),
            *format_measurement(result.peer),
            format_ratio(result.peer, result.call or result.command),
            *format_measurement(result.command),
            format_measurement(result.cold_command)[0],
        ]
        print(*row, sep=" | ", flush=True)
        yield row


def format_size(size: int | str, unit: str) -> str:
    if isinstance(size, str):
        return size
    if size == 1:
        unit = unit.removesuffix("s")
    return f"{size:,} {unit}"


def format_measurement(measurement: Measurement | None) -> list[Any]:
    """Return the time and memory columns of `measurement`."""
    if measurement is None:
        return ["", ""]
    return [str(measurement), round(measurement.peak_megabytes)]


def format_ratio(peer: Measurement | None, conjoin: Measurement | None) -> str:
    """Return the time of `peer` divided by that of `conjoin`, in bold if the peer is faster."""
    if peer is None or conjoin is None:
        return ""
    ratio = peer.seconds / conjoin.seconds
    text = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"
    if peer.timed_out:
        return f"over {text}"
    return f"**{text}**" if ratio < 1 else text


def write_page(results: dict[str, list[list[Any]]], peer_timeout: float) -> None:
    """Write the speed page from `results`, the table rows by job name, measured with `peer_timeout`."""
    with ResultsPage("speed", "Speed") as page:
        page.add_text(METHOD.format(timeout=peer_timeout))
        for title, module in SECTIONS.items():
            jobs = [job for job in JOBS if job.module_name == module.__name__]
            page.add_text(f"## {title}")
            page.add_table(HEADER, [row for job in jobs for row in results[job.name]])
            name_by_method = {job.method: job.name.partition(":")[0] for job in jobs if job.method}
            page.add_text("\n".join(f"- **{name}.** {method}" for method, name in name_by_method.items()))


if __name__ == "__main__":
    main()

"""Every example in the README and the manual runs, and every link in them points to a file."""

import re
import shlex
import shutil
from importlib.resources import files
from pathlib import Path

import pytest

from tests.support.environment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (needs data|not run) -->\s*)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"[%#] ([\w./-]+\.(?:lp|toml|csv))\n")
PAGES_WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]
DATA = ROOT.parent / "shared" / "data"


def get_page_name(page):
    return str(page.relative_to(ROOT))


def run_commands(script, conjoin):
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("conjoin "):
            words = shlex.split(line, comments=True)[1:]
            status = re.search(r"# exit (\d)", line)
            arguments = words[: words.index(">")] if ">" in words else words
            run = conjoin(*arguments)
            assert run.status == (int(status[1]) if status else 0), f"{line}\n{run.out}{run.err}"
            if ">" in words:
                Path(words[-1]).write_text(run.out, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=get_page_name)
def test_examples_run(page, tmp_path, monkeypatch, conjoin):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(str(files("conjoin.cli") / "data"), tmp_path / "heart")
    if DATA.is_dir():
        (tmp_path / "data").symlink_to(DATA)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {}
    skipped_marks = []
    for mark, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if mark == "not run" or (mark == "needs data" and not DATA.is_dir()):
            skipped_marks.append(mark)
        elif language == "python":
            exec(compile(code, get_page_name(page), "exec"), namespace)
        elif language == "sh":
            run_commands(code, conjoin)
        elif named := FILE_NAME.match(code):
            Path(named[1]).write_text(code, encoding="utf-8")
    if skipped_marks:
        pytest.skip(f"the other examples passed, but these are marked: {', '.join(skipped_marks)}")


def test_links_point_to_existing_files():
    broken = [
        (get_page_name(page), target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text(encoding="utf-8")))
        if not (page.parent / target).exists()
    ]
    assert not broken

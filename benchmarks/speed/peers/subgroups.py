"""Subgroup discovery with pysubgroup's fastest algorithm, Apriori. It needs NumPy 1, and so its own interpreter."""

import subprocess
from pathlib import Path

SEARCH_SCRIPT = """
import sys, time, pandas, pysubgroup
table = pandas.read_csv(sys.argv[1])
table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
durations = []
for _ in range(3):
    start = time.perf_counter()
    target = pysubgroup.BinaryTarget("wrong", True)
    selectors = pysubgroup.create_selectors(table, ignore=["wrong"])
    task = pysubgroup.SubgroupDiscoveryTask(table, target, selectors, pysubgroup.WRAccQF(), depth=3)
    pysubgroup.Apriori().execute(task)
    durations.append(time.perf_counter() - start)
print(min(durations))
"""


def time_subgroup_search(python: str, table_path: Path) -> float:
    """Return the minimum seconds of three searches, under `python`, for the column `wrong` of `table_path`."""
    return float(subprocess.check_output([python, "-W", "ignore", "-c", SEARCH_SCRIPT, table_path]))

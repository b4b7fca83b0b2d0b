import ast
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name

import pytest

from tests.support.environment import ROOT

LAYERS = ("rules", "solver", "formats", "learners", "reports", "cli")


def get_module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    prefix = ("conjoin",) if parts[0] in LAYERS else ()
    return ".".join((*prefix, *parts)).removesuffix(".__init__")


def iter_imported_names(path):
    """Yield the dotted name of everything that the file at `path` imports, lazily or inside functions too."""
    package = get_module_name(path.with_name("__init__.py"))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def import_graph():
    """For each module of the product, the product's modules that it imports."""
    paths = {get_module_name(path): path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
    graph = {}
    for module, path in paths.items():
        candidates = (name if name in paths else name.rpartition(".")[0] for name in iter_imported_names(path))
        graph[module] = {name for name in candidates if name in paths}
    return graph


def collect_imports(import_graph, package):
    """Return the modules that any module in `package` imports."""
    modules = [module for module in import_graph if f"{module}.".startswith(f"conjoin.{package}.")]
    assert modules
    return set().union(*(import_graph[module] for module in modules))


@pytest.mark.parametrize("layer", LAYERS)
def test_packages_import_only_from_lower_layers(import_graph, layer):
    imported_layers = {name.split(".")[1] for name in collect_imports(import_graph, layer)}
    assert layer in imported_layers
    assert imported_layers <= set(LAYERS[: LAYERS.index(layer) + 1])


@pytest.mark.parametrize(
    ("package", "forbidden_packages"),
    [
        ("rules.ir", ["rules.text", "rules.model_file"]),
        ("solver.engines", ["solver.queries", "solver.joins", "solver.integration", "solver.properties"]),
        ("solver.language", ["solver.queries", "solver.joins", "solver.integration"]),
        ("solver.optimization", ["solver.queries"]),
        ("solver.generalization", ["solver.queries"]),
        ("solver.properties", ["solver.queries"]),
        ("formats.tables", ["formats.importers", "formats.exporters"]),
        ("formats.importers", ["formats.exporters"]),
        ("reports.evaluation", ["reports.charts", "reports.html"]),
        ("reports.charts", ["reports.html"]),
    ],
)
def test_subpackages_do_not_import_their_callers(import_graph, package, forbidden_packages):
    prefixes = tuple(f"conjoin.{name}." for name in forbidden_packages)
    assert not [name for name in collect_imports(import_graph, package) if f"{name}.".startswith(prefixes)]


def test_common_utilities_import_no_model_code(import_graph):
    assert all(name.startswith("conjoin.rules.common") for name in collect_imports(import_graph, "rules.common"))


def test_files_have_no_import_cycle(import_graph):
    assert len(list(TopologicalSorter(import_graph).static_order())) == len(import_graph)


def test_tests_share_code_only_through_support():
    imports = [(path.name, name) for path in (ROOT / "tests").rglob("*.py") for name in iter_imported_names(path)]
    test_imports = [(file_name, name) for file_name, name in imports if name.startswith("tests.")]
    assert test_imports
    assert not [(file_name, name) for file_name, name in test_imports if not name.startswith("tests.support.")]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_each_exported_name_is_a_function_or_a_type(layer):
    package = import_module(f"conjoin.{layer}")
    assert not [name for name in package.__all__ if isinstance(getattr(package, name), type(package))]


def test_help_imports_no_heavy_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "conjoin.cli", "--help"], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint(
        {"numpy", "pandas", "pyarrow", "sklearn", "scipy", "numba", "clingo", "highspy", "sqlglot"}
    )


def test_wheel_contains_every_source_file(tmp_path):
    source = tmp_path / "source"
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, source / layer, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"conjoin/{path.relative_to(source).as_posix()}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source],
        capture_output=True,
        check=True,
        cwd=tmp_path,
    )
    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected

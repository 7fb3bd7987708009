"""Each folder imports only what docs/architecture.md allows it."""

import ast

import pytest
from checkout import ROOT

import citytide

ALLOWED = {
    "conf": set(),
    "udfs": {"conf"},
    "storage": {"udfs", "conf"},
    "report": {"storage", "udfs", "conf"},
    "training": {"report", "storage", "udfs", "conf"},
    "jobs": {"storage", "udfs", "conf", "pyspark"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ALLOWED)
def test_imports_run_one_way(folder):
    names = {name for path in (ROOT / folder).rglob("*.py") if path.name != "submit.py" for name in imported(path)}
    own = {name.split(".")[1] for name in names if name.startswith("citytide.")}
    heavy = {name.split(".")[0] for name in names} & {"pyspark", *(["torch"] if folder != "training" else [])}
    assert own | heavy <= ALLOWED[folder] | {folder}


def test_no_table_imports_another():
    for path in (ROOT / "jobs" / "tables").rglob("*.py"):
        own = path.relative_to(ROOT / "jobs" / "tables").parts[0].removesuffix(".py")
        assert {name.split(".")[3] for name in imported(path) if name.startswith("citytide.jobs.tables.")} <= {own}


def test_the_example_configuration_loads():
    assert citytide.load_config(ROOT / "conf" / "example.yaml").label_map["B2"] == "work"

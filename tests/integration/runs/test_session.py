"""What is asked of Spark, and what a user hears when it cannot start."""

import subprocess
import sys

import pytest
from checkout import ROOT

from citytide.jobs.spark.session import requested_cores


@pytest.mark.parametrize(
    ("name", "changes", "cores"),
    [
        ("local", {"spark.executor.instances": "3"}, None),
        ("standalone", {"spark.master": "spark://127.0.0.1:7077"}, 16),
        ("yarn", {}, 64),
        ("yarn", {"spark.dynamicAllocation.maxExecutors": "10000"}, 512),
        ("yarn", {"spark.dynamicAllocation.enabled": "false", "spark.executor.instances": "3"}, 12),
        ("yarn", {"spark.dynamicAllocation.enabled": "false"}, None),
    ],
)
def test_tasks_are_planned_for_the_cores_asked_for(name, changes, cores):
    lines = (ROOT / "conf" / f"{name}.properties").read_text().splitlines()
    assert (
        requested_cores(dict(line.split(maxsplit=1) for line in lines if line.startswith("spark")) | changes) == cores
    )


def last_line(*arguments, **variables):
    variables["PATH"] = "/usr/bin:/bin"
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr.splitlines()[-1]


def test_a_missing_or_old_java_is_named(tmp_path):
    start = ("-m", "citytide", "simulate", tmp_path / "city")
    assert f"JAVA_HOME is {tmp_path}, which has no bin/java" in last_line(*start, JAVA_HOME=str(tmp_path))
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_402\"' >&2\nexit 1\n")
    java.chmod(0o755)
    assert f"{java} is Java 8. citytide needs Java 25" in last_line(*start, JAVA_HOME=str(tmp_path))


def test_a_driver_without_citytide_or_its_key_file_says_what_to_do():
    submit = ROOT / "jobs" / "submit.py"
    assert "Set PYSPARK_PYTHON" in last_line("-S", submit, "run", "CITY.yaml")
    assert "Ship it with --files" in last_line(submit, "run", "CITY.yaml", CITYTIDE_KEY_FILE="missing")

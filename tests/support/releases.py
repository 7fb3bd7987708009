"""Released commits, unpacked from the repository's history so that tests can run them."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from checkout import ROOT

RELEASES = {"0.2.0": "fa73be5"}
_PYTHON, _JAVA = ">=3.11,<3.15", "java-[12][17]-openjdk-*"  # that 0.2.0 runs on


def _uv(*arguments):
    subprocess.run(
        [Path(sys.executable).with_name("uv"), "--quiet", *arguments],
        env=os.environ | {"UV_NATIVE_TLS": "1"},
        check=True,
    )


def _installed(commit):
    """The Python of an environment with that commit and its own libraries. It is kept for the next run."""
    home = Path(sys.prefix) / "share" / "citytide" / "releases" / commit
    if not (home / "ready").exists():
        found = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=-1)
        if found.returncode:
            pytest.skip(f"this checkout lacks the history of commit {commit}")
        with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
            archive.extractall(home / "source")
        _uv("venv", "--clear", "--no-project", "--python", _PYTHON, home / "venv")
        _uv(
            "pip",
            "install",
            "--python",
            home / "venv",
            "--constraints",
            home / "source/requirements.lock",
            home / "source",
        )
        (home / "ready").touch()
    return home / "venv" / "bin" / "python"


def run_release(version, code, folder):
    """Run Python code in `folder`, with that release as `citytide`."""
    if not (java := next(Path("/usr/lib/jvm").glob(_JAVA), None)):
        pytest.skip(f"release {version} needs Java 17 or 21, under /usr/lib/jvm")
    python = _installed(RELEASES[version])
    environment = os.environ | {"JAVA_HOME": str(java), "PYSPARK_PYTHON": str(python), "SCARF_NO_ANALYTICS": "true"}
    environment.pop("SPARK_HOME", None)
    code = f"import citytide; assert citytide.__file__.startswith({str(python.parents[1])!r})\n{code}"
    done = subprocess.run([python, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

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
_FOLDERS = ("conf", "jobs", "report", "storage", "training", "udfs")


def _unpacked(commit):
    """Kept in the environment, so that the release's kernels are compiled once."""
    home = Path(sys.prefix) / "share" / "citytide" / "releases" / commit
    if not (home / "citytide" / "__init__.py").exists():
        for tree, target in (*((name, f"citytide/{name}") for name in _FOLDERS), ("citytide", "citytide")):
            found = subprocess.run(["git", "archive", f"{commit}:{tree}"], cwd=ROOT, stdout=-1)
            if found.returncode:
                pytest.skip(f"this checkout lacks the history of commit {commit}")
            with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
                archive.extractall(home / target, filter="data")
    return home


def run_release(version, code, folder):
    """Run Python code in `folder`, with that release as `citytide`."""
    home = _unpacked(RELEASES[version])
    code = f"import citytide; assert citytide.__file__.startswith({str(home)!r})\n{code}"
    environment = os.environ | {"PYTHONPATH": str(home), "SCARF_NO_ANALYTICS": "true"}
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

"""`make dist`: all that a cluster with no internet needs, Python included.

The environment is two gzip members that read as one tar file. The first, Python and the libraries, is large and
seldom changes, so a rebuild packs only the second, citytide.
"""

import gzip
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

import pyspark

from citytide.jobs.spark.session import FETCHED_JAR
from citytide.prepare import fetch_sedona

ROOT = Path(__file__).resolve().parents[1]
DIST, WORK = ROOT / "dist", ROOT / "build" / "cluster"
STAGE = WORK / "environment"
PACKAGES = STAGE / "packages"
_TRAINING_ONLY = {"bokeh", "jinja2", "matplotlib", "mlflow", "scikit-learn", "sqlalchemy", "threadpoolctl", "torch"}
_UNUSED_PYTHON = shutil.ignore_patterns(
    *("site-packages", "dist-packages", "__pycache__", "sitecustomize.py", "config-3*", "ensurepip", "idlelib"),
    *("test", "_test*", "tkinter", "_tkinter*", "readline*", "_curses*", "_dbm*", "_gdbm*", "nis.*"),
)
_ON_EVERY_NODE = re.compile(r"lib(c|m|dl|rt|util|pthread|resolv|gcc_s|stdc\+\+)\.so")


def main() -> None:
    shutil.rmtree(DIST, ignore_errors=True)
    shutil.rmtree(ROOT / "build" / "lib", ignore_errors=True)  # setuptools would ship deleted modules from it
    _uv("build", "--wheel", "--out-dir", DIST, ROOT)
    fetch_sedona()
    shutil.copyfile(FETCHED_JAR, DIST / "sedona.jar")
    for file in (ROOT / "jobs" / "submit.py", *(ROOT / "conf").glob("*.properties")):
        shutil.copy(file, DIST)

    made_from = [ROOT / "requirements.lock", ROOT / "pyproject.toml", *(ROOT / "cluster").iterdir()]
    libraries = WORK / f"libraries-{_digest([*made_from, Path(sys.executable)])}.gz"
    if not libraries.exists():
        print("Gathering Python and the libraries", file=sys.stderr)
        shutil.rmtree(STAGE, ignore_errors=True)
        for earlier in WORK.glob("libraries-*"):
            earlier.unlink()
        _copy_python()
        _install_libraries()
    own = _install_citytide()
    if not libraries.exists():
        print("Packing the libraries", file=sys.stderr)
        _pack(WORK / "unfinished", [STAGE], skip=own, last=False)
        (WORK / "unfinished").rename(libraries)
    _pack(shutil.copyfile(libraries, DIST / "environment.tar.gz"), own, skip=[], last=True)
    print(f"Copy {DIST} to the machine that submits.", file=sys.stderr)


def _copy_python() -> None:
    """Python finds its library relative to its executable, so a copy of both runs anywhere."""
    library = STAGE / sys.platlibdir / f"python{sysconfig.get_python_version()}"
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=_UNUSED_PYTHON)
    shutil.copy(ROOT / "cluster" / "sitecustomize.py", library)
    for folder in ("bin", "lib"):
        (STAGE / folder).mkdir(exist_ok=True)
    shutil.copy(ROOT / "cluster" / "python", STAGE / "bin")
    shutil.copy(sys.executable, STAGE / "bin" / "python3")
    modules = [Path(sysconfig.get_path("stdlib"), file.relative_to(library)) for file in library.rglob("*.so")]
    command = ["ldd", Path(sys.executable).resolve(), *modules]
    for name, path in set(re.findall(r"\t([^/\s]+) => (/.+) \(", subprocess.check_output(command, text=True))):
        if not _ON_EVERY_NODE.match(name):
            shutil.copy(path, STAGE / "lib" / name)


def _install_libraries() -> None:
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [line for line in required if re.split(r"[^\w-]", line)[0] not in _TRAINING_ONLY]
    (WORK / "excluded.txt").write_text("pyspark\n")  # each node's Spark brings the one that matches it
    pins = ("--constraints", "requirements.lock", "--excludes", "build/cluster/excluded.txt")
    _uv("pip", "install", "--target", PACKAGES, *pins, *wanted)
    for unused in (PACKAGES / "bin", *PACKAGES.glob("*/**/tests/")):
        shutil.rmtree(unused, ignore_errors=True)


def _install_citytide() -> list[Path]:
    """Install the wheel with its kernels compiled, and return its folders."""
    package = PACKAGES / "citytide"
    for folder in PACKAGES.glob("citytide*"):
        shutil.rmtree(folder)
    shutil.unpack_archive(next(DIST.glob("*.whl")), PACKAGES, "zip")
    # numba notices a change to a kernel's own file, but not to a function that it calls.
    sources = [*(package / "udfs").rglob("*.py"), ROOT / "requirements.lock", Path(sys.executable)]
    kept = WORK / f"kernels-{_digest(sources)}"
    if kept.exists():
        shutil.copytree(kept, package, dirs_exist_ok=True)
    else:
        print("Compiling the kernels", file=sys.stderr)
        for earlier in WORK.glob("kernels-*"):
            shutil.rmtree(earlier)
    if not kept.exists() or not any(WORK.glob("libraries-*")):  # this also leaves the libraries' bytecode
        _build_a_city()
        for file in package.rglob("*.nb[ic]"):
            (kept / file.parent.relative_to(package)).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, kept / file.relative_to(package))
    subprocess.run([STAGE / "bin" / "python", "-m", "compileall", "-q", package], check=True)
    return list(PACKAGES.glob("citytide*"))


def _build_a_city() -> None:
    spark, python = Path(pyspark.__file__).parent, STAGE / "bin" / "python"
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA_"))}
    variables |= {
        "SPARK_HOME": str(spark),
        "PYSPARK_PYTHON": str(python),
        "PYTHONPATH": os.pathsep.join(map(str, (spark / "python" / "lib").glob("*.zip"))),
    }
    script = "from citytide.prepare import compile_kernels; compile_kernels()"
    subprocess.run([python, "-c", script], env=variables, cwd=WORK, check=True)


def _pack(archive: Path, folders: list[Path], skip: list[Path], last: bool) -> None:
    def member(info: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if STAGE / info.name in skip:
            return None
        mode = 0o755 if info.mode & 0o100 else 0o644
        return info.replace(uid=0, gid=0, uname="", gname="", mode=mode, mtime=int(info.mtime), deep=False)

    with gzip.open(archive, "ab" if last else "wb", compresslevel=1) as stream:
        tar = tarfile.TarFile(mode="w", fileobj=stream, dereference=True)
        for folder in folders:
            tar.add(folder, str(folder.relative_to(STAGE)), filter=member)
        if last:
            tar.close()  # which writes the mark at which readers stop


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files) if file.is_file())).hexdigest()[:16]


def _uv(*arguments: str | Path) -> None:
    command = [Path(sys.executable).with_name("uv"), *arguments, "--quiet", "--python", sys.executable]
    subprocess.run(command, env=os.environ | {"UV_NATIVE_TLS": "1"}, cwd=ROOT, check=True)


if __name__ == "__main__":
    main()

"""The running citytide as a wheel. It is in no public registry, so a model that needs it must carry it."""

import io
import zipfile
from functools import cache
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path

_PACKAGES = (
    "conf",
    "jobs",
    "planning",
    "report",
    "storage",
    "training",
    "udfs",
)  # in a checkout they lie beside the front door
_KINDS = (".py", ".html", ".css", ".js", ".properties")


@cache
def own_wheel() -> tuple[str, bytes]:
    """Its file name and content."""
    installed = distribution("citytide")
    files = {
        f"citytide/{path.name}": path.read_bytes() for path in Path(import_module("citytide").__path__[0]).glob("*.py")
    }
    for package in _PACKAGES:
        folder = Path(import_module(f"citytide.{package}").__path__[0])
        own = (path for path in folder.rglob("*") if path.suffix in _KINDS)
        files |= {f"citytide/{package}/{path.relative_to(folder)}": path.read_bytes() for path in own}
    stem = f"citytide-{installed.version}"
    files[f"{stem}.dist-info/METADATA"] = str(
        installed.read_text("METADATA") or installed.read_text("PKG-INFO")
    ).encode()
    files[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{name},,\n" for name in (*files, f"{stem}.dist-info/RECORD")).encode()
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name in sorted(files):
            wheel.writestr(name, files[name])
    return f"{stem}-py3-none-any.whl", content.getvalue()

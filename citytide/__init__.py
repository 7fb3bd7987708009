"""Maps of what each place in a city is used for, from its mobility records.

Every Spark worker imports this file, so its names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from citytide.conf.errors import CitytideError
    from citytide.conf.load import load_config
    from citytide.forgetting import forget
    from citytide.outputs import export, pseudonyms, read, show
    from citytide.runner import run
    from citytide.trainer import train
    from citytide.withdrawing import withdraw

__all__ = ["CitytideError", "export", "forget", "load_config", "pseudonyms", "read", "run", "show", "train", "withdraw"]

_HOMES = {
    "CitytideError": "conf.errors",
    "export": "outputs",
    "forget": "forgetting",
    "load_config": "conf.load",
    "pseudonyms": "outputs",
    "read": "outputs",
    "run": "runner",
    "show": "outputs",
    "train": "trainer",
    "withdraw": "withdrawing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'citytide' has no attribute '{name}'")
    return getattr(import_module(f"citytide.{_HOMES[name]}"), name)

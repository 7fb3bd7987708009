"""The one reader that every input goes through: files as users save them in, one typed column per role out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from citytide.storage.reading.opening import open_batches, open_input
    from citytide.storage.reading.source import Batch, Piece, Source

__all__ = ["Batch", "Piece", "Source", "open_batches", "open_input"]


def __getattr__(name: str) -> Any:
    """Import on first use: listing files needs no Arrow, and a task needs no settings."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{'opening' if name.startswith('open') else 'source'}"), name)

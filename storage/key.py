"""The secret from which pseudonyms are made."""

import hashlib
import os
import secrets
from pathlib import Path

from citytide.conf.errors import CitytideError
from citytide.storage.locations import put
from citytide.storage.store import Store

KEY_VARIABLE = "CITYTIDE_KEY"
_MIN_LENGTH = 16


def load_key(store: Store, create: bool = False) -> bytes:
    """The 128-bit key: from the environment if it is set there, otherwise from `private/.key`."""
    made_with = {m.lineage.get("key") for table in ("stays", "trips") if (m := store.manifest(table))} - {None}
    secret = os.environ.get(KEY_VARIABLE, "").strip()
    if secret and len(secret) < _MIN_LENGTH:
        raise CitytideError(f"{KEY_VARIABLE} is short enough to guess. Use at least {_MIN_LENGTH} random characters.")
    key = hashlib.sha256((secret or _stored_secret(store, create and not made_with)).encode()).digest()[:16]
    if made_with - {key_fingerprint(key)}:
        unset = "" if store.remote else " (or unset it, if it came from private/.key)"
        raise CitytideError(
            f"The tables in {store.root} were made with another pseudonym key. "
            f"Set {KEY_VARIABLE} to that key{unset}, or choose another `output`."
        )
    return key


def _stored_secret(store: Store, create: bool) -> str:
    path = store.root / "private" / ".key"
    if not isinstance(path, Path):
        raise CitytideError(
            f"{store.root} is remote, and the pseudonym key is never stored there. Set {KEY_VARIABLE} to the key that "
            f"made its tables, or for a new output to at least {_MIN_LENGTH} random characters, and keep it."
        )
    if not path.exists():
        if not create:
            raise CitytideError(f"{path} does not exist. Set {KEY_VARIABLE} to the key that made the tables.")
        store.private_folder()
        put(path, secrets.token_hex(32).encode(), mode=0o600)
    return path.read_text().strip()


def key_fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"citytide key fingerprint" + key).hexdigest()[:16]

"""The secret from which pseudonyms are made."""

import hashlib
import os
import secrets

from citytide.conf.errors import CitytideError
from citytide.storage.store import Store, replacing

KEY_VARIABLE = "CITYTIDE_KEY"
_MIN_LENGTH = 16


def load_key(store: Store, create: bool = False) -> bytes:
    """The 128-bit key: from the environment if it is set there, otherwise from `private/.key`."""
    path = store.root / "private" / ".key"
    made_with = {m.recipe.get("key") for table in ("stays", "trips") if (m := store.manifest(table))} - {None}
    secret = os.environ.get(KEY_VARIABLE, "").strip()
    if secret and len(secret) < _MIN_LENGTH:
        raise CitytideError(f"{KEY_VARIABLE} is short enough to guess. Use at least {_MIN_LENGTH} random characters.")
    if not secret and not path.exists():
        if made_with or not create:
            raise CitytideError(f"{path} does not exist. Set {KEY_VARIABLE} to the key that made the tables.")
        store.private_folder()
        with replacing(path) as temporary:
            temporary.touch(mode=0o600)
            temporary.write_text(secrets.token_hex(32))
    key = hashlib.sha256((secret or path.read_text().strip()).encode()).digest()[:16]
    if made_with - {key_fingerprint(key)}:
        raise CitytideError(
            f"The tables in {store.root} were made with another pseudonym key. "
            f"Set {KEY_VARIABLE} to that key (or unset it, if it came from {path}), or choose another `output`."
        )
    return key


def key_fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"citytide key fingerprint" + key).hexdigest()[:16]

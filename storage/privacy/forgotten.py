"""The people and dates that `citytide forget` has dropped. They stay out, though raw files may still hold them."""

from dataclasses import asdict, dataclass, field

from citytide.storage.store import Store

_NOTE = "forgotten"


@dataclass(frozen=True)
class Forgotten:
    people: list[int] = field(default_factory=list)  # pseudonyms
    days: list[int] = field(default_factory=list)  # counted from 1970

    @classmethod
    def of(cls, store: Store) -> Forgotten:
        return cls(**store.read_note(_NOTE) or {})

    def save(self, store: Store) -> None:
        store.write_note(_NOTE, asdict(self))

"""One colour for each use, in every map and chart."""

from collections.abc import Collection, Iterable
from itertools import cycle

from citytide.conf.methods.declaration import NO_DATA
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store

# Okabe and Ito's palette, then Paul Tol's muted one: both are made for colour-blind readers.
_PALETTE = (
    *("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442", "#000000"),
    *("#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#117733", "#DDCC77", "#CC6677"),
)
_USUAL = {
    **dict.fromkeys(("residential", "居住区"), 0),
    **dict.fromkeys(("work", "employment", "工作区"), 1),
    **dict.fromkeys(("mixed", "balanced"), 2),
    "other": 3,
    "night life": 4,
}


def colours(labels: Iterable[str], uses: Collection[str] = ()) -> dict[str, str]:
    """A colour per label, `unknown` last. The usual uses keep theirs from city to city.

    Labels that are among the city's `uses` get the same colours whichever of those are shown.
    """
    own = set(labels) - {UNKNOWN}
    names = sorted(uses if own <= set(uses) else own)
    owners = {_PALETTE[_USUAL[name.lower()]]: name for name in names if name.lower() in _USUAL}
    usual = {name: colour for colour, name in owners.items()}
    spare = cycle(colour for colour in _PALETTE if colour not in owners)
    palette = {name: usual.get(name) or next(spare) for name in names}
    return {name: palette[name] for name in sorted(own)} | {UNKNOWN: NO_DATA}


def city_uses(store: Store) -> list[str]:
    return store.read("labels")["label"].unique().drop_null().to_pylist() if store.manifest("labels") else []

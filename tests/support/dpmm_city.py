"""Flows with four planted activity types, written without Spark."""

import numpy as np
import pyarrow as pa
from small_city import squares, write_support

from citytide.conf.settings import Config
from citytide.storage.store import Manifest, Store

MONDAY = np.datetime64("2019-03-04")
# Share of sites, then (hour, width, weight) peaks of arrivals and of departures.
TYPES = {
    "residential": (0.45, [(18.5, 1.5, 0.8), (12, 1, 0.2)], [(7.5, 1, 0.8), (13.5, 1, 0.2)]),
    "employment": (0.25, [(8.5, 1, 0.85), (13.5, 1, 0.15)], [(17.5, 1.3, 0.85), (12, 1, 0.15)]),
    "balanced": (0.2, [(8, 1.2, 0.5), (18, 1.5, 0.5)], [(8, 1.2, 0.5), (18, 1.5, 0.5)]),
    "night life": (0.1, [(21, 1.3, 1)], [(1, 1.3, 1)]),
}


def _bells(peaks, shift):
    distance = [(np.arange(24) + 0.5 - hour - shift + 12) % 24 - 12 for hour, _, _ in peaks]
    curve = sum(w / width * np.exp(-((d / width) ** 2) / 2) for d, (_, width, w) in zip(distance, peaks, strict=True))
    return curve / curve.sum(axis=-1, keepdims=True)


def plant(sites, seed, daily=60, types=TYPES):
    """Each site's type, and its mean arrivals and departures, 2 × sites × 24.

    Volumes are log-normal (σ 1.2) round `daily` trip ends. Each site's peaks are shifted (σ 15 minutes), and 30–50% of
    its trips follow a daytime curve that all sites share.
    """
    random = np.random.default_rng(seed)
    shares = np.array([TYPES[name][0] for name in types])
    kind = random.choice(list(types), sites, p=shares / shares.sum())
    shift, common = random.normal(0, 0.25, (sites, 1)), random.uniform(0.3, 0.5, (sites, 1))
    rates = np.zeros((2, sites, 24))
    for name in types:
        rates[:, kind == name] = [_bells(peaks, shift[kind == name]) for peaks in TYPES[name][1:]]
    rates = (1 - common) * rates + common * _bells([(14, 4.5, 1)], 0)
    return kind, rates * random.lognormal(np.log(daily / 2), 1.2, (sites, 1))


def observe(rates, days, seed):
    """Poisson counts, 2 × sites × days × 24."""
    return np.random.default_rng([seed, 1]).poisson(rates[:, :, None], (2, rates.shape[1], days, 24))


def write_flows(folder, flows, covered=None, dated=True, people=None, **settings):
    """Commit `regions`, `flows` and `support`, and return the configuration. `covered` is days × 24."""
    store, regions, days = Store(folder), squares(flows.shape[1]), flows.shape[2]
    site, day, hour = np.nonzero(flows.any(axis=0))
    rows = {
        "region": pa.array(regions["region"]).take(site),
        "date": pa.array(MONDAY + day) if dated else pa.nulls(len(day)),
        "weekday": day % 7,
        "hour": hour,
        "arrivals": flows[0, site, day, hour],
        "departures": flows[1, site, day, hour],
        "weight": np.ones(len(site)),
    }
    covered = np.ones((days, 24), int) if covered is None else covered
    dates = [
        (str(MONDAY + np.timedelta64(index, "D")), "".join(map(str, own)))
        for index, own in enumerate(covered)
        if own.any()
    ]
    metadata = {"covered": dates} if dated else {"weekdays": list(range(days))}
    with store.drafting("regions") as draft:
        store.commit(draft, Manifest("regions-1", {}, draft.write_geo(regions)))
    with store.drafting("flows") as draft:
        store.commit(draft, Manifest("flows-1", {}, draft.write(pa.table(rows), "part-0"), metadata))
    write_support(store, regions["region"], flows.sum(axis=(0, 2, 3)), people)
    return Config(timezone="Asia/Shanghai", output=str(folder), **settings)

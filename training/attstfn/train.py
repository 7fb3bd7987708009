"""Train AttSTFN and its baselines on the same folds, and label every region."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from geopandas import GeoDataFrame
from torch import nn

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.datasets.petastorm_adapter import read_batches
from citytide.storage.privacy.support import listed_regions
from citytide.storage.store import Store
from citytide.training import loop
from citytide.training.attstfn.dataset import Samples, Transfers
from citytide.training.attstfn.model import Encoding, Scales, TransferModel, log_areas
from citytide.training.attstfn.network import fit_network
from citytide.training.attstfn.splits import row_scores, row_split
from citytide.training.controls import control_runs
from citytide.training.folds import Labelled, labelled_regions
from citytide.training.outcome import Outcome, Run, progress
from citytide.training.reuse import classified
from citytide.training.scoring import score


@dataclass(frozen=True)
class _Trained:
    run: Run
    labels: pd.DataFrame  # by position among the regions
    splits: list[dict[str, Any]]  # scores by row, for each end and split


def train(config: Config, store: Store) -> Outcome:
    settings, labels = config.attstfn, store.read("labels").to_pandas()
    regions, transfers, enough, rule = _read(config, store)
    labelled = labelled_regions(regions, labels, enough, config.scoring.folds, config.seed)
    log_area = log_areas(regions.geometry, settings.area, transfers.events > 0)
    scales = Scales.of(transfers, regions.geometry, log_area, settings.area)

    trained: list[_Trained] = []
    for form in dict.fromkeys(settings.forms):
        encoding = Encoding(form, settings.rows_per_region, scales)
        samples = encoding.samples(transfers, log_area)
        progress(
            f"attstfn: {len(transfers.rate):,} transfer rows as {form}, {len(labelled.y):,} labelled regions, "
            f"{len(labelled.folds)} folds, on {loop.device()}"
        )
        with _threads(1 if form == "series" else torch.get_num_threads()):
            for design in dict.fromkeys(["attstfn", *settings.baselines]):
                trained.append(_train_one(design, encoding, samples, labelled, enough, not trained, config))

    zones = regions.join(trained[0].labels).assign(
        given_label=regions["region"].map(labels.set_index("region")["label"]),
        held_out=regions.index.isin(labelled.rows),
    )
    splits = pd.DataFrame([row for one in trained for row in one.splits])
    return Outcome(
        zones[["region", "label", "confidence", "given_label", "held_out", "geometry"]],
        [one.run for one in trained] + control_runs(labelled, config.seed),
        [rule, *labelled.notes, *_split_notes(splits)],
        {"splits": splits} if len(splits) else {},
    )


def label(config: Config, store: Store, model: TransferModel) -> Outcome:
    regions, transfers, enough, rule = _read(config, store)
    probabilities = model.probabilities(transfers, regions.geometry) * enough[:, None]
    zones = regions.join(model.labels(probabilities))
    return classified(config, store, "attstfn", zones, pd.DataFrame(probabilities, columns=model.classes), [rule])


def _read(config: Config, store: Store) -> tuple[GeoDataFrame, Transfers, np.ndarray, str]:
    """The regions, their transfers, which have enough, and that rule in words."""
    regions, least = listed_regions(config, store), config.scoring.min_events
    transfers = Transfers.of(read_batches(store, "transfers"), pd.Index(regions["region"]))
    events, unit = transfers.events, "empty arrivals and departures" if transfers.counted else "rows of transfers"
    rule = f"A region is unknown if it has fewer than {least:g} {unit}."
    return regions, transfers, (events >= least) & (events > 0), rule


def _train_one(
    design: str,
    encoding: Encoding,
    samples: dict[str, Samples],
    labelled: Labelled,
    enough: np.ndarray,
    mapped: bool,
    config: Config,
) -> _Trained:
    """One design in one form. Only the method is `mapped`: the others are scored alone."""
    settings, form, classes = config.attstfn, encoding.form, len(labelled.classes)
    name = design if form == settings.forms[0] else f"{design}_{form}"
    position = np.full(len(enough), -1)
    position[labelled.rows] = np.arange(len(labelled.rows))
    wanted = enough if mapped else position >= 0
    samples = {end: Samples(own.owner[wanted[own.owner]], own.x[wanted[own.owner]]) for end, own in samples.items()}
    model, fold_splits = TransferModel(encoding, labelled.classes, {}), [labelled.split(i) for i in labelled.folds]
    judged: dict[str, np.ndarray] = {}
    curves: dict[str, list[float]] = {}
    splits: list[dict[str, Any]] = []

    def fit(x: np.ndarray, y: np.ndarray, *split: np.ndarray) -> tuple[nn.Module, dict[str, list[float]]]:
        if not (split[0].any() and split[1].any()):
            raise CitytideError(
                "Too few labelled regions are both an origin and a destination of transfers to train a model "
                "for each end. Label more regions, or set attstfn.forms to [series]."
            )
        return fit_network(design, form, x, y, (split[0], split[1]), classes, settings, config.seed)

    for end, own in samples.items():
        index = position[own.owner]
        has_label = index >= 0
        x, y = own.x[has_label], labelled.y[index[has_label]]
        fits = [fit(x, y, *(mask[index[has_label]] for mask in split)) for split in fold_splits]
        model.members[end] = [network for network, _ in fits]
        suffix = f"_{end}" if form == "rows" else ""
        curves |= {f"{kind}/fold_{i}{suffix}": c for i, (_, losses) in enumerate(fits) for kind, c in losses.items()}
        judged[end] = model.judge(end, own.x, np.where(has_label, labelled.fold[index], -1))
        if form == "rows":
            fitting, validation, scored = row_split(y, config.seed)
            by_row = loop.probabilities(fit(x, y, fitting, validation)[0], x[scored])
            splits.append({"model": name, "end": end, "split": "row"} | row_scores(y[scored], by_row))
            splits.append({"model": name, "end": end, "split": "spatial"} | row_scores(y, judged[end][has_label]))

    probabilities = model.pool(samples, judged, len(enough))
    held_out = probabilities[labelled.rows]
    metrics, details = score(labelled, held_out.argmax(axis=1), held_out, config.seed)
    for row in splits:
        metrics |= {f"{row['end']}_{row['split']}_split_{key}": row[key] for key in ("accuracy", "auc") if key in row}
    params = settings.model_dump() | {"form": form, "device": loop.device().type}
    run = Run(name, "method" if mapped else "baseline", params, metrics, details, curves, model)
    return _Trained(run, model.labels(probabilities), splits)


def _split_notes(splits: pd.DataFrame) -> list[str]:
    if splits.empty:
        return []
    accuracy = splits[splits["model"].str.startswith("attstfn")].set_index(["split", "end"])["accuracy"]
    row, spatial = (
        f"{accuracy[split, 'origin']:.2f} at origins and {accuracy[split, 'destination']:.2f} at destinations"
        for split in ("row", "spatial")
    )
    return [
        f"On single rows, accuracy is {row} under the paper's split by row, which lets a model remember regions. "
        f"Under the spatial split, which the map and all other scores use, it is {spatial}."
    ]


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """The series' networks are so small that a second thread costs more than it does."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

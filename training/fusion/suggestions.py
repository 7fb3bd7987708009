"""Which regions to label next."""

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.training.folds import on_sphere
from citytide.training.fusion.mapping import Scene, chances

_NEAR_WIDTHS = 2


def to_label(scene: Scene, found: pd.DataFrame, count: int) -> GeoDataFrame:
    """`found` is the result so far, with each region's `given_label`."""
    enough = scene.evidence.enough
    regions, found, picks = scene.evidence.regions[enough], found[enough], np.empty(0, int)
    if enough.any() and scene.space.parts:
        points, width = on_sphere(regions[["lon", "lat"]].to_numpy()), regions["km2"].median() ** 0.5
        labelled = found["given_label"].notna().to_numpy()
        picks = rank(
            scene.own_city.coordinates[enough].astype(float), chances(found).to_numpy(), labelled, points, width, count
        )
    rows = regions.assign(guess=found["label"]).iloc[picks].assign(rank=np.arange(1, len(picks) + 1))
    return rows[["rank", "region", "guess", "geometry"]]


def worksheet(suggested: GeoDataFrame, regions: GeoDataFrame, labels: pd.DataFrame | None) -> pd.DataFrame:
    """The suggestions with an empty `label`, then the labels so far, so that it can take their place as the input."""
    rows = suggested.assign(label=None)
    if labels is not None:
        rows = pd.concat([rows, regions.merge(labels, on="region")], ignore_index=True)
    inside = rows.geometry.representative_point()
    folds = ["fold"] if labels is not None and labels["fold"].notna().any() else []
    rows = rows.assign(lon=inside.x.round(6), lat=inside.y.round(6), rank=rows["rank"].astype("Int64"))
    return pd.DataFrame(rows[["rank", "region", "label", "guess", "lon", "lat", *folds]])


def rank(
    x: np.ndarray, probabilities: np.ndarray, labelled: np.ndarray, points: np.ndarray, width_km: float, count: int
) -> np.ndarray:
    """Rows of `x`, the most useful first.

    Each pick is the one whose label would most shrink a linear model's doubt about all the uncertain regions (a greedy
    I-optimal design). It is then taken as labelled, so the next differs from it; and its surroundings are marked down.
    """
    x = np.column_stack([x, np.ones(len(x))])
    doubt = (1 - (probabilities**2).sum(axis=1)).clip(
        max(0.02, 4 / max(labelled.sum(), 10))
    )  # few labels settle nothing
    covariance = np.linalg.inv(np.eye(x.shape[1]) + (x[labelled].T * doubt[labelled]) @ x[labelled])
    oddness = (x**2).sum(axis=1)  # an outlier moves a linear model much, and is like no other region
    stakes = (x.T * doubt) @ x
    shifts = x @ covariance  # how a label at each row would move the weights
    moved = shifts @ stakes
    open_to, picks = (~labelled).astype(float), []
    for _ in range(min(count, int(open_to.sum()))):
        noise = 1 / doubt + np.einsum("ij,ij->i", shifts, x)
        gain = np.einsum("ij,ij->i", moved, shifts) / noise / oddness
        pick = int(np.where(open_to > 0, gain * open_to, -1).argmax())
        picks.append(pick)
        overlap = (shifts @ x[pick] / noise[pick])[:, None]
        shifts, moved = shifts - overlap * shifts[pick], moved - overlap * moved[pick]
        open_to *= 1 - 0.9 * np.exp(-0.5 * ((points - points[pick]) ** 2).sum(axis=1) / (_NEAR_WIDTHS * width_km) ** 2)
        open_to[pick] = 0
    return np.array(picks, int)

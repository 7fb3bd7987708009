"""The five labelled sets of the public data, as cities that citytide can run.

San Francisco: Cabspotting (Exploratorium; Piorkowski, Sarafijanovic-Djukic and Grossglauser 2009), SFCTA's zones and
TNCs Today, SF Planning's Land Use Allocation 2017, Gowalla's venues. Seoul: Seoul Open Data Plaza and KT. Singapore:
LTA DataMall, and the URA Master Plan as summed by the authors of RegionDCL. New York: the MTA, and NYC Planning's
PLUTO as prepared by the authors of GMEL.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from measure import public_data
from reference_zones import reference

import citytide
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.fusion.evidence import read_evidence
from citytide.training.fusion.mapping import Scene

_ZONES, _REGIONS = {"path": "zones/zones.shp", "id": "TAZ"}, {"path": "regions.geojson", "id": "region"}
_CABS = {"path": "cabs/", "header": ["lat", "lon", "occupied", "time"], "columns": {"vehicle": "$file"}}
_SETS = {
    "taxis": ("san-francisco", "America/Los_Angeles", _ZONES, {"taxis": _CABS, "pois": "venues.csv"}),
    "ride-hail": ("san-francisco", "America/Los_Angeles", _ZONES, {"flows": "ride_hail.csv.gz", "pois": "venues.csv"}),
    "seoul": ("seoul", "Asia/Seoul", _REGIONS, {"presence": "presence_2019.csv.gz", "pois": "pois.csv"}),
    "singapore": ("singapore", "Asia/Singapore", _REGIONS, {"flows": "flows.csv.gz"}),
    "new-york": ("new-york", "America/New_York", _REGIONS, {"flows": "flows.csv.gz", "pois": "pois.csv"}),
}
BUILT_USES = ["residential", "commercial", "industrial"]


@dataclass(frozen=True)
class RealSet:
    name: str
    folder: Path

    @property
    def city(self):
        return _SETS[self.name][0]

    @property
    def data(self):
        return public_data(self.city)

    @cached_property
    def truth(self):
        """By region: `label`, `fold`, and a `share_USE` of each use."""
        rows = pd.read_csv(self.data / "landuse.csv", dtype={"region": str, "TAZ": str})
        if self.city == "singapore":
            shares = rows[BUILT_USES].div(rows[BUILT_USES].sum(axis=1), axis=0)
        else:
            if self.city == "san-francisco":
                jobs = rows["jobs"] / (rows["jobs"] + 2.3 * rows["households"])
                rows = rows.assign(region=rows["TAZ"], label=rows["use3"], job_share=jobs)
            work = rows["job_share"] if "job_share" in rows else 1 - rows["residential"]
            shares = pd.DataFrame({"residential": 1 - work, "work": work})
        return rows[["region", "label", "fold"]].join(shares.add_prefix("share_")).dropna().set_index("region")

    @cached_property
    def scored(self):
        """The rows of `truth` that the reference scores count."""
        if self.name == "taxis":
            return self.truth.loc[reference(self.data).index]
        if self.name == "ride-hail":
            flows = pd.read_csv(self.data / "ride_hail.csv.gz", dtype={"region": str})
            ends = flows.groupby("region")[["arrivals", "departures"]].sum().sum(axis=1)
            return self.truth[ends.reindex(self.truth.index) >= 100]
        if self.name == "singapore":
            return self.truth[self.truth.index.isin(pd.read_csv(self.data / "flows.csv.gz", dtype=str)["region"])]
        return self.truth

    def labels(self, with_shares):
        rows = self.truth.reset_index()
        shares = rows.drop(columns="label").melt(["region", "fold"], var_name="label", value_name="share")
        shares["label"] = shares["label"].str.removeprefix("share_")
        path = self.folder / self.name / ("shares.csv" if with_shares else "labels.csv")
        text = pd.concat([rows[["region", "label", "fold"]], *[shares] * with_shares]).to_csv(index=False)
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return path

    def config(self, *overrides, with_shares=False, **inputs):
        _, timezone, regions, own = _SETS[self.name]

        def located(given):
            given = {"path": given} if isinstance(given, str) else given
            return given and given | {"path": str(self.data / given["path"])}

        city = {"timezone": timezone, "output": self.folder / self.name / "out", "regions": located(regions)}
        own = {name: located(given) for name, given in (own | inputs).items()}
        return citytide.load_config(city | {"inputs": {"labels": self.labels(with_shares)} | own}, overrides)

    def scene(self, *overrides, **inputs):
        config = self.config(*overrides, **inputs)
        citytide.run(config, *needs(config, "fusion"))
        return Scene(read_evidence(config, Store(config.output)))


def real_sets(folder):
    return [RealSet(name, Path(folder).absolute()) for name in _SETS]

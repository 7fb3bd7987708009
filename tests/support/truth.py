"""What citytide found in a simulated city, beside its truth."""

from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import citytide
from citytide.udfs.geo.distance import metres

NEAR_M = 500
TIMES = dict.fromkeys(("start", "end"), "datetime64[ms, UTC]")


def apart(frame, a, b):
    return metres(*(frame[column].to_numpy(float) for column in (f"{a}lon", f"{a}lat", f"{b}lon", f"{b}lat")))


def minutes(trips):
    return (trips["end"] - trips["start"]).dt.total_seconds() / 60


class Truth:
    def __init__(self, folder, output=None):
        self.folder, self.output = folder, output or folder / "out"
        self.stays, self.people = self.read("stays").astype(TIMES), self.read("people")

    def read(self, name):
        rows = pd.read_parquet(self.folder / "truth" / name)
        return rows.assign(user=citytide.pseudonyms(self.output, rows["user"]))

    def found(self, table):
        return citytide.read(self.output, table)

    def _pairs(self, found):
        """People's found and true stays that overlap, the longest overlap first, and the number found."""
        found = found.loc[found["user"].isin(self.people["user"]), ["user", "start", "end", "lon", "lat"]].astype(TIMES)
        found, truth = found.assign(found=np.arange(len(found))), self.stays.add_prefix("true_")
        truth = truth.assign(true=np.arange(len(truth)))
        keys = found[["user", "found"]].merge(truth[["true_user", "true"]], left_on="user", right_on="true_user")
        i, j = keys["found"].to_numpy(), keys["true"].to_numpy()
        meet = found["start"].values[i] < truth["true_end"].values[j]
        meet &= truth["true_start"].values[j] < found["end"].values[i]
        pairs = found.iloc[i[meet]].reset_index(drop=True).join(truth.iloc[j[meet]].reset_index(drop=True))
        pairs["overlap"] = np.minimum(pairs["end"], pairs["true_end"]) - np.maximum(pairs["start"], pairs["true_start"])
        return pairs.assign(apart=apart(pairs, "", "true_")).sort_values("overlap", ascending=False), len(found)

    def stay_scores(self, found=None):
        """Precision, recall and F1 of the stays away from home, and the median metres by which any stay is off.

        A found and a true stay match one to one, longest overlap first, if they overlap in time and lie near enough.
        Every true stay away from home counts, even with the phone off. A found stay is left out as one at home only if
        the true stay that it overlaps most is at home and it lies near enough of that.
        """
        pairs, count = self._pairs(self.found("stays") if found is None else found)
        main = pairs.drop_duplicates("found")
        at_home = main.loc[(main["true_purpose"] == "home") & (main["apart"] <= NEAR_M), "found"]
        matches = pairs[(pairs["apart"] <= NEAR_M) & (pairs["true_purpose"] != "home") & ~pairs["found"].isin(at_home)]
        hits = len(matches.drop_duplicates("found").drop_duplicates("true"))
        precision, recall = hits / (count - len(at_home)), hits / (self.stays["purpose"] != "home").sum()
        f1 = 2 * precision * recall / (precision + recall)
        return {"precision": precision, "recall": recall, "f1": f1, "metres": main["apart"].median()}

    @cached_property
    def residents(self):
        return self.people[self.people["kind"] != "visitor"]

    def anchors_right(self, kind):
        """The share of residents' ids whose anchor is near the true one, or rightly absent."""
        both = self.residents.add_prefix("true_").merge(
            self.found("anchors"), "left", left_on="true_user", right_on="user"
        )
        absent = both[f"true_{kind}_lon"].isna() & both[f"{kind}_lon"].isna()
        return (absent | (apart(both, f"{kind}_", f"true_{kind}_") <= NEAR_M)).mean()

    def population(self):
        """Found over true residents, and workers."""
        true, found = self.residents.drop_duplicates("person"), self.found("population")
        return found["residents"].sum() / len(true), found["workers"].sum() / true["work_lon"].count()

    @cached_property
    def trips(self):
        a = self.stays.sort_values(["person", "start"])
        b = a.shift(-1)
        trips = pd.DataFrame(
            {"start": a["end"], "end": b["start"], "is_commute": (a["purpose"] == "home") & (b["purpose"] == "work")}
        )
        return trips[(a["person"] == b["person"]) & minutes(trips).between(1, 121)]

    def travel(self):
        """The mean minutes of all trips and the share of commutes within 45, each as found and as it was."""
        found = self.found("trips").merge(self.residents, "left", "user")
        is_commute = (apart(found, "origin_", "home_") <= NEAR_M) & (apart(found, "destination_", "work_") <= NEAR_M)
        found, true = minutes(found), minutes(self.trips)
        within = (found[is_commute] <= 45).mean(), (true[self.trips["is_commute"]] <= 45).mean()
        return (found.mean(), true.mean()), within

    def presence(self):
        """By half hour of the day: found over true people, in the slots that are covered in every region."""
        weeks = self.found("region_weeks").groupby("week")
        found = np.concatenate([np.stack(own["x"])[:, :336].sum(axis=0) for _, own in weeks])
        covered = np.concatenate([np.stack(own["covered"]).all(axis=0) for _, own in weeks])
        opens = self.stays["start"].min()
        slots = {name: (self.stays[name] - opens).dt.total_seconds() / 1800 for name in TIMES}
        first, end = np.floor(slots["start"]).astype(int), np.ceil(slots["end"]).astype(int)
        true = np.cumsum(np.bincount(first, minlength=len(found) + 1) - np.bincount(end, minlength=len(found) + 1))[:-1]
        return (found * covered).reshape(-1, 48).sum(axis=0) / (true * covered).reshape(-1, 48).sum(axis=0)

    def machines(self):
        """The share of machines' ids that are taken for machines, and of people's."""
        anchors = self.found("anchors")
        is_person = anchors["user"].isin(self.people["user"])
        return anchors["machine"][~is_person].mean(), anchors["machine"][is_person].mean()

    def outages(self):
        """The share of silent towers and days that are named, and the towers named that were never out."""
        true = pd.read_parquet(self.folder / "truth" / "outages.parquet").astype(str)
        found = self.found("outages")[["date", "tower"]].astype(str)
        towers = pd.read_csv(self.folder / "towers.csv", dtype={"tower": str})
        was_out = towers.merge(towers[towers["tower"].isin(true["tower"])][["lon", "lat"]])["tower"]  # under any id
        return len(true.merge(found)) / max(len(true), 1), found["tower"][~found["tower"].isin(was_out)].nunique()

    def is_misplanned(self, regions):
        """Whether each lies mostly in districts that the plan labels wrongly."""
        districts = gpd.read_parquet(self.folder / "truth" / "districts.parquet")
        wrong = districts[districts["planned"].notna() & (districts["planned"] != districts["label"])].union_all()
        return (
            shapely.area(shapely.intersection(regions.geometry.array, wrong)) > shapely.area(regions.geometry.array) / 2
        )

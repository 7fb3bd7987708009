"""`fusion` on the public data, and against a simulated plan's planted errors, at default settings."""

import sys

import pytest
import shapely
from checkout import ROOT
from truth import Truth

import citytide
from citytide.jobs.simulation import simulate
from citytide.storage.store import Store
from citytide.training.fusion.pretrained import Pretrained
from citytide.training.fusion.train import train

sys.path.append(str(ROOT / "benchmarks"))


@pytest.fixture(scope="module")
def scenes(spark, real_data, tmp_path_factory):
    from real_sets import real_sets

    return {own: own.scene() for own in real_sets(tmp_path_factory.mktemp("sets"))}


def test_the_shipped_coefficients_are_those_that_the_data_gives(scenes):
    from fit_pretrained import fitted

    for name, values in vars(fitted(scenes)).items():
        assert getattr(Pretrained.read(), name) == pytest.approx(values, abs=0.01)


def test_fusion_leads_its_forest_on_every_set_and_knows_no_park(scenes):
    outcomes = {own.name: train(config := own.config(), Store(config.output)) for own in scenes}
    scores = [[run.metrics["macro_f1"] for run in own.runs[:2]] for own in outcomes.values()]
    assert all(own > forest for own, forest in scores) and sum(own for own, _ in scores) / 5 >= 0.73
    for zones in (outcomes[name].zones for name in ("taxis", "ride-hail")):
        assert zones[zones.intersects(shapely.Point(-122.4862, 37.7694))][["label", "novel"]].to_numpy().tolist() == [
            ["unknown", True]
        ]


def test_planted_errors_of_a_plan_are_found(spark, tmp_path):
    output = citytide.run(simulate(spark, tmp_path, 20_000, 14, 111, taxis=0), "fusion")
    regions = citytide.read(output, "fusion")
    wrong, found = (
        {*regions["region"][Truth(tmp_path).is_misplanned(regions)]},
        {*citytide.read(output, "fusion_departures")["region"]},
    )
    assert len(wrong & found) >= 0.8 * max(len(wrong), len(found)) > 0

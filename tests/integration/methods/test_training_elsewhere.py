"""`citytide train` on a machine that has only `features/`, alone and under torchrun."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
import yaml
from checkout import ROOT
from small_city import write_city
from torch import nn

import citytide
from citytide.storage.results import read_summary
from citytide.storage.store import Store
from citytide.training import distributed, loop
from citytide.training.ufai.train import train as train_ufai

SUPPORT = ROOT / "tests" / "support"


def torchrun(folder, *arguments):
    """With no Java to be found."""
    command = [sys.executable, SUPPORT / "torchrun.py", *arguments]
    variables = {"PATH": str(folder), "HOME": str(folder), "OMP_NUM_THREADS": "1", "PYTHONPATH": str(SUPPORT)}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    write_city(folder / "cluster")
    shutil.copytree(folder / "cluster" / "features", folder / "out" / "features")  # following links, as scp does
    shutil.rmtree(folder / "cluster")
    settings = {
        "timezone": "Asia/Shanghai",
        "inputs": {"trips": {"path": "gone.csv"}, "labels": {"path": "gone.gpkg"}},
        "ufai": {"max_epochs": 3, "dropout": 0},  # a share of a batch draws other masks than the whole
        "scoring": {"folds": 2},
    }
    (folder / "CITY.yaml").write_text(yaml.safe_dump(settings))
    return folder / "CITY.yaml", torchrun(folder, "-m", "citytide", "train", "CITY.yaml")


def test_two_ranks_publish_once_what_one_process_finds(city):
    path, said = city
    config = citytide.load_config(path)
    store = Store(config.output)
    alone, together = train_ufai(config, store), citytide.read(config.output, "ufai")
    assert together["label"].tolist() == alone.zones["label"].tolist()
    np.testing.assert_allclose(together["confidence"], alone.zones["confidence"], atol=1e-3)
    with closing(sqlite3.connect(store.root / "mlflow.db")) as runs:
        assert sorted(name for (name,) in runs.execute("SELECT name FROM runs")) == sorted(r.name for r in alone.runs)
    assert said.count("ufai: training") == said.count("Report: ") == 1
    assert "ufai" in (store.root / "report.html").read_text().lower()
    assert not (store.root / "private").exists()


def test_what_is_current_is_not_trained_again(city):
    store = Store(city[0].with_name("out"))
    before = read_summary(store, "ufai")
    (store.root / "report.html").unlink()
    assert citytide.train(city[0], "ufai") == store.root
    assert read_summary(store, "ufai") == before
    assert (store.root / "report.html").exists()


@pytest.mark.parametrize(
    ("methods", "overrides", "message"),
    [
        (["ufia"], [], "did you mean 'ufai'"),
        (["dpmm"], [], "has no table 'flows'"),
        ([], ["output=nowhere"], "holds the tables of no method"),
    ],
)
def test_what_cannot_be_trained_is_named(city, methods, overrides, message):
    with pytest.raises(citytide.CitytideError, match=message):
        citytide.train(city[0], *methods, overrides=overrides)
    assert not city[0].with_name("nowhere").exists()


class Witness(nn.Linear):
    """Counts the rows that this copy trained on."""

    rows, latest = 0, None

    def forward(self, x):
        self.rows += len(x) * self.training
        Witness.latest = self
        return super().forward(x)


def spread(network, x):
    return (network(x).var() - 1).square()


def three_fits():
    """One that stops early, one whose loss needs the whole batch, and one left as its last step made it."""
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(33, 4)).astype(np.float32), random.uniform(0.5, 2, 33).astype(np.float32)
    y, schedule = (x[:, 0] > 0).astype(int), loop.Schedule(0.05, 6, patience=2, batch_size=16, min_steps=3)
    data, loss = (x, y, weight), loop.weighted_cross_entropy
    stopped, curves = loop.fit(lambda: Witness(4, 2), loss, data, (x, 1 - y, weight), schedule, 0)
    whole, _ = loop.fit(lambda: nn.Linear(4, 2), spread, [x], [x], schedule, 1)
    last = loop.seeded(lambda: Witness(4, 2), 2)
    list(loop.epochs(last, loss, data, schedule))
    return {"stopped": stopped.weight, "curves": curves, "whole": whole.weight}


def test_ranks_split_each_batch_and_stay_in_step(tmp_path):
    torchrun(tmp_path, __file__)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    alone = three_fits() | {"last": Witness.latest.weight}
    assert torch.equal(first["last"], second["last"])
    assert (first["rows"], second["rows"], Witness.latest.rows) == (6 * 17, 6 * 17, 6 * 33)  # 8 + 8 + a last batch of 1
    assert len(first["curves"]["checking_loss"]) == 3
    torch.testing.assert_close({name: first[name] for name in alone}, alone, atol=1e-5, rtol=0)


if __name__ == "__main__":
    with distributed.joined() as rank:
        found = (loop.follow() if rank else three_fits()) or {}
    torch.save(found | {"last": Witness.latest.weight, "rows": Witness.latest.rows}, f"{rank}.pt")

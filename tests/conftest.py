import os
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("CITYTIDE_KEY", None)


@pytest.fixture(scope="session")
def spark():
    from citytide.jobs.spark.session import spark_session

    session = spark_session(sedona=True)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CITYTIDE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set CITYTIDE_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def fused_city(spark, tmp_path_factory):
    """The configuration of a simulated town with sparse towers, mapped by fusion."""
    import citytide
    from citytide.jobs.simulation import simulate

    sound = {"plan_errors": 0, "renumbered_share": 0}  # one wrong district is a tenth of so small a town's plan
    city = simulate(spark, tmp_path_factory.mktemp("city"), 2500, 7, 5, taxis=0, tower_spacing=1.5, **sound)
    config = citytide.load_config(city, ["scoring.folds=3"])
    citytide.run(config, "quality", "fusion", "report")
    return config


@pytest.fixture
def forget_the_store():
    """MLflow puts its address into the environment, where later tests' processes would find it."""
    from citytide.training.tracking import runs

    yield
    runs.mlflow.set_tracking_uri(None)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_ID"):
        os.environ.pop(name, None)

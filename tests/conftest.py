import os
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("CITYTIDE_KEY", None)


@pytest.fixture(scope="session")
def spark():
    from citytide.jobs.session import spark_session

    session = spark_session(sedona=True)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CITYTIDE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set CITYTIDE_DATA")
    return folder.resolve()

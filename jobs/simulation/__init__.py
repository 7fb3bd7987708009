"""A simulated city with known truth, written as the files that a real one would supply."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from citytide.conf.errors import CitytideError
from citytide.jobs.simulation.options import Simulation

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_MARKER = ".citytide-simulation"
_WRITTEN = (
    "CITY.yaml",
    "signalling/????-??-??-*-*.parquet",
    "taxis/????-??-??.parquet",
    "truth/*/part-*.parquet",
    "truth/districts.parquet",
    "truth/outages.parquet",
)


def simulate(spark: SparkSession, folder: Path, users: int, days: int, seed: int, **options: Any) -> Path:
    """Write a city to `folder`, which every executor must see, and return its CITY.yaml. Options: see `Simulation`."""
    # Workers import this package too, and need neither SciPy nor GeoPandas.
    from citytide.jobs.simulation.city import lay_out
    from citytide.jobs.simulation.maps import write_maps
    from citytide.jobs.simulation.records import tasks

    try:
        settings = Simulation(users=users, days=days, seed=seed, **options)
    except ValidationError as error:
        raise CitytideError(
            "simulate: " + "; ".join(" ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        ) from None
    folder = Path(folder).absolute()
    city = lay_out(settings)
    _claim(folder, settings)
    write_maps(folder, city, settings)
    work = tasks(folder, settings)
    shared = spark.sparkContext.broadcast((city.places, city.towers))
    spark.sparkContext.parallelize(work, len(work)).foreach(lambda task: task(*shared.value))
    shared.destroy()
    return _write_config(folder, settings)


def _claim(folder: Path, settings: Simulation) -> None:
    """Clear an earlier simulation's records, and nothing else."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARKER).exists():
            raise CitytideError(f"{folder} holds files that the simulator did not write. Give a new or empty folder.")
        (folder / _MARKER).write_text(settings.model_dump_json(indent=2))
    except OSError as error:
        raise CitytideError(f"{folder}: {error.strerror}. Give a new or empty folder that you may write to.") from None
    for pattern in _WRITTEN:
        for path in folder.glob(pattern):
            path.unlink()


def _write_config(folder: Path, settings: Simulation) -> Path:
    from citytide.jobs.simulation.frame import TIMEZONE

    inputs = {
        "signalling": "signalling",
        "towers": "towers.csv",
        "taxis": "taxis",
        "pois": "pois.csv",
        "stops": "stops.csv",
        "labels": "labels.geojson",
    }
    if settings.position != "tower":
        del inputs["towers"]
    if not settings.fleet:
        del inputs["taxis"]
    path = folder / "CITY.yaml"
    regions = "{grid_m: 250}" if settings.regions == "grid" else "{path: parcels.geojson}"
    calendar = f"holidays: '{settings.holidays}'\n" if settings.holidays else ""
    path.write_text(
        f"# A simulated city: {settings.users} users, {settings.days} days, seed {settings.seed}.\n"
        f"timezone: {TIMEZONE}\n{calendar}simulated: true\noutput: out\nregions: {regions}\ninputs:\n"
        + "".join(f"  {name}: {{path: {location}}}\n" for name, location in inputs.items())
    )
    return path

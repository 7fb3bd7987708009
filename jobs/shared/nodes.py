"""Puts positions in the embedding's nodes."""

import pyarrow as pa

from citytide.conf.settings import Regions
from citytide.conf.tables.places import NodesMetadata
from citytide.conf.tables.records import Located
from citytide.jobs.context import Job
from citytide.jobs.shared.locating import make_locator
from citytide.udfs.columns import positions_in
from citytide.udfs.geo.catchments import Catchments
from citytide.udfs.geo.locators import Locator


def catchments(job: Job, names: pa.Array) -> Catchments | None:
    """What puts positions in the committed nodes, numbered as in `names`. None where they are the regions."""
    if not job.store.metadata("nodes", NodesMetadata).by_stops:
        return None
    squares = job.store.read("squares")
    return Catchments(node_squares(job), squares["square"].combine_chunks(), positions_in(squares["region"], names))


def node_squares(job: Job) -> Locator:
    config = job.config.model_copy(update={"regions": Regions(grid_m=job.config.nodes.square_m)})
    return make_locator(config, job.store.metadata("trips", Located).centre)

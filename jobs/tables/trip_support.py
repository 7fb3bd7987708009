"""`trip_support`: `support` for the trips, in a city whose `flows` input has taken their place there."""

from citytide.jobs.context import Built, Job
from citytide.jobs.tables.support import build_for
from citytide.storage.store import Draft


def build(job: Job, draft: Draft) -> tuple[Built]:
    return (build_for(job, draft, job.config.trip_sources[0]),)

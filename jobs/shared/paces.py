"""How long the feed's journeys take, as later jobs use it."""

import numpy as np
from pyspark import RDD

from citytide.conf.tables.records import TravelMetadata
from citytide.jobs.context import Job
from citytide.udfs.mobility.journeys import BAND_KM, SUMS_SHAPE, fit_pace, timing_sums
from citytide.udfs.time.timeline import Timeline


def read_paces(job: Job, timeline: Timeline) -> np.ndarray:
    """Week × band: the time over the default."""
    paces = job.store.metadata("travel_times", TravelMetadata).paces
    return np.array([paces.get(str(timeline.date(day)), [1.0] * len(BAND_KM)) for day in range(0, timeline.days, 7)])


def paces_of(stays: RDD, timeline: Timeline) -> np.ndarray:
    """The same, from arrays of stays that hold whole users."""
    sums = stays.map(lambda own: timing_sums(own, timeline)).fold(
        np.zeros((timeline.days // 7, *SUMS_SHAPE), int), np.add
    )
    return np.array([fit_pace(week)[0] for week in sums])

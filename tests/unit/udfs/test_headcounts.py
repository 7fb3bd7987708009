"""People behind a value: the kernel against its definition, and against who the ids really are."""

from itertools import combinations

import numpy as np
import pytest

from citytide.conf.tables.aggregates import DAY_SETS
from citytide.udfs.aggregates.headcounts import ANONYMOUS, NO_HOUR, PERSON, USE, count_people, thinned


def uses_of(rows, kind=PERSON):
    """From (user, first, last, hour of the week, departures)."""
    uses = np.zeros(len(rows), USE)
    for name, values in zip(("user", "first", "last", "hour", "leaving"), zip(*sorted(rows), strict=True), strict=True):
        uses[name] = values
    uses["kind"] = kind
    return uses


def slowly(uses, min_count):
    """The most ids alive at once, and whether they are enough and no chain of ids made more than half."""
    ids = {user: uses[uses["user"] == user] for user in set(uses["user"])}
    lives = {user: (own["first"][0], own["last"][0]) for user, own in ids.items()}
    people = max((sum(a <= at <= b for a, b in lives.values()) for at, _ in lives.values()), default=0)
    chains = (
        chain
        for size in range(len(ids) + 1)
        for chain in combinations(ids, size)
        if all(lives[a][1] < lives[b][0] or lives[b][1] < lives[a][0] for a, b in combinations(chain, 2))
    )
    most = max(sum(ids[user]["leaving"].sum() for user in chain) for chain in chains)
    return people, people >= min_count and 2 * most <= uses["leaving"].sum()


@pytest.mark.parametrize("seed", range(30))
def test_counts_and_runs_agree_with_the_definition(seed):
    random = np.random.default_rng(seed)
    lives = np.sort(random.integers(0, 12, (7, 2)), axis=1)
    hours = [*random.integers(0, NO_HOUR, 6), *random.integers(24, 30, 4), NO_HOUR]
    uses = uses_of([(user, *lives[user], random.choice(hours), 1) for user in random.integers(0, 7, 50)])
    _, counts = count_people(uses, 3)
    assert (counts.people[0], counts.is_backed[0]) == slowly(uses, 3)
    for days, runs, is_backed in zip(DAY_SETS, counts.runs[0], counts.days_backed[0], strict=True):
        weekend, weekday = np.divmod(uses["hour"] // 24, 7)
        chosen = {"working": weekend == 0, "weekend": weekend == 1, "all": True}.get(days, weekday == days)
        own = uses[chosen & (uses["hour"] != NO_HOUR)]
        assert is_backed == slowly(own, 3)[1]
        for run in set(runs) - {-1}:
            assert slowly(own[runs[own["hour"] % 24] == run], 3)[1]
        for hour in set(own["hour"] % 24):
            assert slowly(own[own["hour"] % 24 == hour], 3)[1] == (list(runs).count(hour) == 1)


@pytest.mark.parametrize(("people", "lifetime"), [(1, 24), (14, 24), (15, 24), (14, 7), (15, 168)])
def test_ids_that_change_count_each_person_once(people, lifetime):
    begins = [(person, hour) for person in range(people) for hour in range(person % 5, 672, lifetime)]
    rows = [(1000 * person + hour, hour, hour + lifetime - 1, 5, 1) for person, hour in begins]
    _, counts = count_people(uses_of(rows), 15)
    assert (counts.people[0], counts.runs[0, 0, 5]) == (people, 5 if people == 15 else -1)


def test_an_hour_that_is_mostly_one_persons_is_not_backed():
    visitors = [(user, 0, 99, 8, 1) for user in range(1, 21)]
    assert count_people(uses_of([*visitors, (0, 0, 99, 8, 19)]), 15)[1].runs[0, 0, 8] == 8
    assert count_people(uses_of([*visitors, (0, 0, 99, 8, 21)]), 15)[1].runs.max() == -1


def test_trips_without_ids_are_people_on_one_day_only():
    daily = [(day, day, day, 8, 1) for day in range(28)]
    assert count_people(uses_of(daily, ANONYMOUS), 15)[1].people.tolist() == [1]
    assert count_people(uses_of([*daily, (3, 3, 3, 9, 14)], ANONYMOUS), 15)[1].people.tolist() == [15]


def test_a_crowd_is_thinned_to_fewer_people_and_the_same_trips():
    users = np.random.default_rng(0).integers(-(2**63), 2**63, 5000)
    few = thinned(uses_of([(user, 0, 9, 8, 2) for user in users]), 500)
    _, counts = count_people(few, 15)
    assert len(few) < 600 and counts.people[0] == len(few) - 1 > 400 and counts.amount[0] == 10_000


@pytest.mark.parametrize(("hours", "is_varied"), [([5] * 9, False), ([5, 6] * 4 + [12], False), ([5, 6, 9, 14], True)])
def test_a_routine_is_told_from_varied_hours(hours, is_varied):
    rows = [(day, day, day, hour, 1) for day, hour in enumerate(hours)]
    assert count_people(uses_of(rows, ANONYMOUS), 15)[1].is_varied.tolist() == [is_varied]

"""Which half days a round makes, and from which files: cases worked out by hand. Day 100's halves are 200 and 201."""

from dataclasses import replace

from citytide.jobs.incremental.file_index import Contents, IndexStatus, InputIndex
from citytide.jobs.incremental.planner import RoundPlan, due_halves, left_as_they_are, plan_round
from citytide.udfs.time.timeline import ALWAYS

DAY = 86_400


def delivered(status, *days, name=""):
    files = {f"{day}{name}": Contents(days={day: 1000}, head=name) for day in days}
    status.index.enter(files, {key: [1, 1] for key in (*files, *status.listed)}, "reading")
    return replace(status, listed={*status.listed, *files})


def made(*days, context_days=1):
    status = delivered(IndexStatus(InputIndex(context_days=context_days), set(), (), "settings", "towers"), *days)
    status.mark_made(range(2 * min(days), 2 * max(days) + 2))
    return replace(status)


def without(status, *days):
    return replace(status, listed=status.listed - set(map(str, days)))


def planned(status, dates=None, force=False, max_records=10**9):
    return plan_round(status, due_halves(status, dates, force, ()), "UTC", max_records)


def test_nothing_is_due_when_files_stay_or_go():
    assert planned(made(100, 101)) == planned(without(made(100, 101), 100, 101)) == RoundPlan()


def test_a_new_day_begins_at_the_noon_before_and_reads_that_day_too():
    assert planned(delivered(made(100, 101, 102), 103)) == RoundPlan(
        range(205, 208), (102.5 * DAY, ALWAYS[1]), [(102 * DAY, 104 * DAY)], frozenset({"102", "103"})
    )


def test_rows_that_stand_alone_need_no_other_day():
    plan = planned(delivered(made(100, 101, 102, context_days=0), 101, name="late"))
    assert (plan.replace_range, plan.files) == ((101 * DAY, 102 * DAY), {"101", "101late"})


def test_a_late_file_reaches_from_the_day_before_to_two_days_after():
    plan = planned(delivered(made(*range(100, 108)), 103, name="late"))
    assert (plan.halves, plan.files) == (range(205, 211), {"102", "103", "103late", "104", "105"})


def test_a_new_day_whose_eve_is_gone_begins_at_midnight():
    plan = planned(delivered(without(made(100, 101), 100, 101), 102))
    assert (plan.halves, plan.files, plan.previous_day_missing) == (range(204, 206), {"102"}, True)


def test_a_changed_setting_is_due_on_every_day_and_dates_leave_those_that_are_gone():
    status = replace(without(made(100, 101, 102), 100), settings="others")
    assert due_halves(status, None, False, ()) == [*range(200, 206)]
    assert due_halves(status, range(101, 999), False, ()) == [*range(202, 206)]
    assert list(left_as_they_are(status, range(101, 999))) == [200, 201]


def test_a_new_version_and_force_take_only_what_can_be_read():
    status = without(made(100, 101, 102), 100)
    assert replace(status, version=2).stale == due_halves(status, None, True, ()) == [203, 204, 205]
    assert replace(status, version=2).kept == {200, 201, 202}
    assert due_halves(status, None, True, done=[203, 204]) == [205]


def test_a_round_ends_at_its_limit_of_records():
    status = replace(made(*range(100, 110)), settings="others")
    assert planned(status, max_records=3000).halves == range(200, 206)
    assert planned(status).is_whole


def test_planning_changes_nothing():
    status = delivered(made(100, 101), 102)
    before = status.index.model_dump_json()
    assert planned(status) == planned(status) != RoundPlan() and status.index.model_dump_json() == before

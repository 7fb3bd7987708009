"""Travel times, presence, population, machines and outages against the truth, on feeds of several kinds.

python benchmarks/operator_feed.py [--users N] [--seed N] [FEED ...]
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import citytide
from citytide.jobs.simulation import simulate
from citytide.jobs.spark.session import spark_session

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from truth import Truth

CLOCKWORK = {"feed": "clockwork"}
FEEDS = {
    "operator": {},
    "ids change on Thursday at 08:00": {"id_change_hour": 80},
    "daily ids": {"id_days": 1},
    "ids change one by one": {"id_staggered": True},
    "7 records a day": {"interval_minutes": 205},
    "slow, large city": {"speed": 0.6, "side_km": 14},
    "clockwork, 2 minutes": CLOCKWORK | {"interval_minutes": 2},
    "clockwork, 30 minutes": CLOCKWORK,
    "clockwork, an hour, slow": CLOCKWORK | {"interval_minutes": 60, "speed": 0.6, "side_km": 14},
    "clockwork, 7 a day": CLOCKWORK | {"interval_minutes": 205},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("feeds", nargs="*", default=FEEDS)
    parser.add_argument("--users", type=int, default=8000)
    parser.add_argument("--seed", type=int, default=21)
    arguments = parser.parse_args()
    logging.getLogger("citytide").setLevel(logging.WARNING)
    print("| Simulated feed | Minutes | Within 45 | Presence | Residents | Workers | Machines | Silent towers |")
    for name in arguments.feeds:
        with tempfile.TemporaryDirectory() as folder:
            city = simulate(spark_session(), Path(folder), arguments.users, 14, arguments.seed, taxis=0, **FEEDS[name])
            citytide.run(city, "trips", "population", "region_weeks")
            truth = Truth(Path(folder))
            (minutes, within), presence = truth.travel(), truth.presence()
            cells = [
                "{:.1f} / {:.1f}".format(*minutes),
                "{:.1%} / {:.1%}".format(*within),
                f"{presence.min():.2f}–{presence.max():.2f}",
                *map("{:.2f}".format, truth.population()),
                "{:.0%}, {:.1%}".format(*truth.machines()),
                "{:.0%}, {}".format(*truth.outages()),
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

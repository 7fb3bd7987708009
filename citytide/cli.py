"""The command line. Each command imports what it needs, so that `--help` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from citytide.conf.errors import CitytideError

_DEMO = {"users": 20_000, "days": 14, "seed": 0}
_BEFORE_A_HOLIDAY = "2019-03-25"


def main(argv: Sequence[str] | None = None, tables_only: bool = False) -> int:
    parser = _parser()
    arguments, extra = parser.parse_known_args(argv)
    if extra and (arguments.command not in (_run, _train) or any(word.startswith("-") for word in extra)):
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    arguments.targets = [*getattr(arguments, "targets", ()), *extra]  # targets may follow --set
    arguments.tables_only = tables_only
    try:
        return arguments.command(arguments) or 0
    except (CitytideError, OSError) as error:
        print(f"citytide: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("citytide: stopped. Finished tables are kept; run again to go on.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "citytide", description="Maps of what each place is used for, from mobility records."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: object, name: str, summary: str, city: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(command=command)
        if city:
            sub.add_argument("config", metavar="CITY.yaml")
            sub.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a setting")
        return sub

    run = add(_run, "run", "build what the targets need, and skip what is current")
    run.add_argument("targets", nargs="*", metavar="TARGET", help="a table, a method or report; default: all possible")
    _add_dates(run, "make only these dates from the raw files, even if they are current")
    train = add(_train, "train", "train from the tables as they lie: needs neither Java nor the raw files")
    train.add_argument("targets", nargs="*", metavar="METHOD", help="default: all whose tables are there")
    for command in (run, train):
        command.add_argument("--force", action="store_true", help="make the targets again, even if they are current")
    add(_check, "check", "show how each input is understood, and what would run")
    forget = add(_forget, "forget", "drop dates or people from every table, and keep them out")
    _add_dates(forget, "the dates to drop")
    forget.add_argument("--people", metavar="FILE", type=Path, help="a text file or workbook with a raw id in each row")
    forget.add_argument(
        "--undo", action="store_true", help="let these dates back in, from the raw files that are there"
    )
    withdraw = add(_withdraw, "withdraw", "take wrong raw files back out of every table")
    withdraw.add_argument("files", nargs="+", metavar="FILE", help="its path, even if it has been deleted")
    add(_compare, "compare", "show the MLflow runs side by side")
    export = add(_export, "export", "write a result for GIS, a spreadsheet or print")
    export.add_argument("result", metavar="RESULT", help="a method, or a further result such as fusion_zones")
    export.add_argument("path", metavar="FILE", help="ends in .gpkg, .geojson, .shp, .csv, .png or .svg")
    export.add_argument("--crs", default="wgs84", help="wgs84 (the default), gcj02, or a code such as EPSG:4547")
    export.add_argument("--at", metavar="WHEN", help="an hour of tp2e; weekday or weekend of the embedding")
    export.add_argument("--replace", action="store_true", help="overwrite FILE")
    simulate = add(_simulate, "simulate", "write a city with known truth, and its CITY.yaml", city=False)
    simulate.add_argument("folder", metavar="DIR", type=Path)
    for name, default in _DEMO.items():
        simulate.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"default: {default}")
    simulate.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="another simulator option")
    demo = add(_demo, "demo", "simulate a city and map it", city=False)
    demo.add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path("citytide-demo"))
    add(_prepare, "prepare", "once after installing: fetch Sedona and compile, so that runs start fast", city=False)
    return parser


def _add_dates(command: argparse.ArgumentParser, meaning: str) -> None:
    dates = command.add_argument_group(meaning)
    dates.add_argument("--from", dest="first_day", metavar="DATE", help="the first local date, as 2019-03-04")
    dates.add_argument("--to", dest="last_day", metavar="DATE", help="the last, which is included")


def _run(arguments: argparse.Namespace) -> None:
    from citytide.runner import run

    run(
        arguments.config,
        *arguments.targets,
        overrides=arguments.set,
        first_day=arguments.first_day,
        last_day=arguments.last_day,
        force=arguments.force,
        tables_only=arguments.tables_only,
    )


def _train(arguments: argparse.Namespace) -> None:
    from citytide.trainer import train

    train(arguments.config, *arguments.targets, overrides=arguments.set, force=arguments.force)


def _forget(arguments: argparse.Namespace) -> None:
    from citytide.forgetting import forget

    dates = {"first_day": arguments.first_day, "last_day": arguments.last_day}
    forget(arguments.config, arguments.people or (), **dates, undo=arguments.undo, overrides=arguments.set)


def _withdraw(arguments: argparse.Namespace) -> None:
    from citytide.withdrawing import withdraw

    withdraw(arguments.config, *arguments.files, overrides=arguments.set)


def _check(arguments: argparse.Namespace) -> int:
    from citytide.check import check
    from citytide.conf.load import load_config

    text, sound = check(load_config(arguments.config, arguments.set))
    print(text)
    return 0 if sound else 1


def _compare(arguments: argparse.Namespace) -> None:
    from citytide.conf.load import load_config
    from citytide.training.tracking.compare import compare

    print(compare(load_config(arguments.config, arguments.set)))


def _export(arguments: argparse.Namespace) -> None:
    from citytide.outputs import export

    options = {name: getattr(arguments, name) for name in ("crs", "at", "replace")}
    print(export(arguments.config, arguments.result, arguments.path, overrides=arguments.set, **options))


def _simulate(arguments: argparse.Namespace) -> None:
    from citytide.jobs.simulation import simulate
    from citytide.jobs.spark.session import spark_session

    options = {name: getattr(arguments, name) for name in _DEMO} | dict(
        pair.partition("=")[::2] for pair in arguments.set
    )
    print(simulate(spark_session(), arguments.folder, **options))


def _prepare(arguments: argparse.Namespace) -> None:
    from citytide.prepare import prepare

    print("Fetching Sedona and compiling the kernels. This takes a minute or two.", file=sys.stderr)
    prepare()


def _demo(arguments: argparse.Namespace) -> None:
    from citytide.jobs.simulation import simulate
    from citytide.jobs.spark.session import spark_session
    from citytide.runner import run

    print("Simulating {users:,} phone users for {days} days".format(**_DEMO), file=sys.stderr)
    config = simulate(spark_session(sedona=True), arguments.folder, **_DEMO, start=_BEFORE_A_HOLIDAY)
    output = run(config)
    print(f"Open {output / 'report.html'}\nCompare the models with: citytide compare {config}")

"""spark-submit submit.py run CITY.yaml [TARGET ...] builds the tables; training runs elsewhere."""

import sys

if __name__ == "__main__":
    try:
        if sys.version_info < (3, 15):  # noqa: UP036  (spark-submit starts whichever python3 it finds)
            raise ImportError("it is older than 3.15")
        from citytide.cli import main
        from citytide.jobs.spark.session import submitted
    except ImportError as error:
        sys.exit(
            f"citytide: {sys.executable} cannot run citytide ({error}). "
            "Set PYSPARK_PYTHON to the bin/python of the unpacked environment.tar.gz, or of citytide's own .venv."
        )
    with submitted():
        sys.exit(main(tables_only=True))

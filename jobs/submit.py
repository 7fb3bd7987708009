"""spark-submit jobs/submit.py run CITY.yaml [TARGET ...] builds the tables; training runs elsewhere."""

from citytide.cli import main
from citytide.jobs.session import stop_spark

if __name__ == "__main__":
    status = main(tables_only=True)
    stop_spark()
    raise SystemExit(status)

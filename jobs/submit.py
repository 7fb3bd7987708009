"""spark-submit jobs/submit.py run CITY.yaml [TARGET ...] builds the tables; training runs elsewhere."""

from citytide.cli import main

if __name__ == "__main__":
    raise SystemExit(main(tables_only=True))

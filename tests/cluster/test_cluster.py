"""What `make dist` built, on a real standalone cluster. Run by `make cluster-test`."""

import ipaddress
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from standalone import USER, Cluster

import citytide
from citytide.conf.tables import SCHEMAS, folder_of
from citytide.jobs.simulation import simulate

KEY = "a key for the cluster's tests"


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="citytide-cluster-") as folder:
        Path(folder).chmod(0o755)
        cluster = Cluster(Path(folder).resolve())
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture(scope="module")
def city(cluster, spark):
    """A simulated city, whose `out` holds the tables of a local run."""
    path = simulate(spark, cluster.folder / "city", 400, 3, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CITYTIDE_KEY", KEY)
        citytide.run(path, tables_only=True)
    with path.open("a") as file:
        file.write("spark: {properties: {spark.master: local, spark.cores.max: 1, spark.task.maxFailures: 5}}\n")
    path.with_name("key").write_text(f"{KEY}\n")
    return path


def build(cluster, city, name, **options):
    """Build every table on the cluster, and hold each to the local run's."""
    output, variables = cluster.writable(name), {"CITYTIDE_KEY_FILE": str(city.with_name("key"))}
    variables |= options.pop("variables", {})
    run = cluster.submit("submit.py", "run", city, "--set", f"output={output}", variables=variables, **options)
    assert run.status == 0
    for table in sorted(set(SCHEMAS) - {"attributes", "trip_support", "people_present"}):  # the simulator has none
        expected = rows(city.with_name("out"), table)
        assert len(expected) or table in ("coverage", "outages", "unused_labels"), table
        found = rows(output, table)
        # These means are summed in an order that depends on the number of tasks, which may change their last digit.
        means = ["km", "minutes", "dwell_minutes"] if table == "od" else []
        for column in means:
            np.testing.assert_allclose(found[column], expected[column], rtol=1e-13)
        assert found.drop_columns(means).equals(expected.drop_columns(means)), table
    return run


def rows(output, table):
    """The folder as any reader finds it, so that a file which a task left behind would count."""
    found = pq.read_table(output / folder_of(table), partitioning=None)
    return found.sort_by([(column.name, "ascending") for column in found.schema if not pa.types.is_nested(column.type)])


@pytest.fixture(scope="module")
def clean(cluster, city):
    return build(
        cluster,
        city,
        "clean",
        variables={"NUMBA_DEBUG_CACHE": "1"},
        properties={"spark.executorEnv.NUMBA_DEBUG_CACHE": 1},
    )


def test_both_workers_build_the_tables_of_a_local_run(clean):
    assert {task["Task Info"]["Host"] for task in clean.of("TaskEnd")} == {"127.0.0.2", "127.0.0.3"}
    assert any("BroadcastIndexJoin" in event.get("physicalPlanDescription", "") for event in clean.events)  # Sedona's


def test_what_spark_submit_is_given_comes_before_the_citys_settings(cluster, clean):
    used = clean.of("EnvironmentUpdate")[0]["Spark Properties"]
    assert (used["spark.master"], used["spark.cores.max"]) == (cluster.master, "2")
    assert (used["spark.task.maxFailures"], used["spark.default.parallelism"]) == ("5", "2")
    assert used["spark.io.encryption.enabled"] == used["spark.network.crypto.enabled"] == "true"


def test_the_key_is_in_no_log(cluster, clean):
    logs = [*cluster.folder.glob("*.log"), *cluster.folder.glob("127.*/*/*/std???")]
    assert len(logs) >= 7
    assert KEY not in clean.said + json.dumps(clean.events) + "".join(log.read_text() for log in logs)


def test_executors_load_the_shipped_kernels(cluster, clean):
    application = clean.of("ApplicationStart")[0]["App ID"]
    said = "".join(log.read_text() for log in cluster.folder.glob(f"127.*/{application}/*/std???"))
    assert "data loaded" in said
    assert "data saved" not in said


def test_a_read_only_environment_loads_them_too(cluster):
    script = "import pyarrow, citytide.udfs.records.pseudonyms as p; p.pseudonyms(pyarrow.array(['a']), bytes(16))"
    command, variables = ["environment/bin/python", "-c", script], cluster.variables | {"NUMBA_DEBUG_CACHE": "1"}
    said = subprocess.check_output(command, cwd=cluster.dist, env=variables, text=True, **USER)
    assert f"data loaded from '{cluster.folder}/scratch/" in said
    assert "data saved" not in said


def test_executors_have_only_what_was_shipped(cluster):
    answer = cluster.writable("probe") / "seen.json"
    assert cluster.submit(shutil.copy(Path(__file__).with_name("probe.py"), cluster.folder), answer).status == 0
    seen = json.loads(answer.read_text())
    assert len({executor["host"] for executor in seen}) == 2
    for executor in seen:
        own = cluster.folder / executor["host"]
        assert Path(executor["citytide"]).is_relative_to(own)
        assert [
            path for path in executor["places"] if not path.startswith((str(own), f"{cluster.folder}/spark/"))
        ] == []
        assert executor["found"] == []


@pytest.fixture(scope="module")
def installed(cluster):
    """The environment already on the nodes and read-only, as in an image. It spares each test the unpacking."""
    return {"spark.archives": "", "spark.pyspark.python": cluster.dist / "environment/bin/python"}


def test_an_executor_killed_in_the_middle_of_a_stage(cluster, city, installed):
    """It dies as the first shuffle is being read, and takes its half of that shuffle with it."""
    signs = [r"ShuffleMapStage \d+ .* finished", r"Submitting [2-9] missing tasks", r"Starting task .*executor (\d+)"]

    def watch(line):
        if signs and (found := re.search(signs[0], line)):
            del signs[0]
            if not signs:
                cluster.kill_executor(found[1])

    run = build(cluster, city, "killed", watch=watch, properties=installed | {"spark.default.parallelism": 4})
    assert not signs
    ends = run.of("TaskEnd")
    assert any(task["Task End Reason"]["Reason"] == "ExecutorLostFailure" for task in ends)
    stages = [event["Stage Info"] for event in run.of("StageCompleted")]
    made = [max(rdd["RDD ID"] for rdd in stage["RDD Info"]) for stage in stages]
    assert made.count(made[0]) > 1, "the lost blocks were not made again"


def test_tasks_that_run_twice_at_once(cluster, city, installed):
    """Three tasks on two cores: the last of every stage is raced by a copy."""
    eager = {"multiplier": 0, "quantile": 0.01, "minTaskRuntime": 0, "interval": "10ms", "efficiency.enabled": "false"}
    properties = {f"spark.speculation.{key}": value for key, value in eager.items()}
    properties |= {"spark.speculation": "true", "spark.default.parallelism": 3}
    run = build(cluster, city, "raced", properties=installed | properties)
    raced = {task["Task Type"] for task in run.of("TaskEnd") if task["Task Info"]["Speculative"]}
    assert raced == {"ShuffleMapTask", "ResultTask"}


def test_executors_without_the_environment_fail_the_run_with_the_remedy(cluster, city):
    arguments = ("submit.py", "run", city, "--set", f"output={cluster.writable('bare')}")
    run = cluster.submit(*arguments, properties={"spark.archives": ""})
    assert run.status == 1
    assert re.search(r"^citytide: a node lacks .* --archives environment.tar.gz#environment", run.said, re.MULTILINE)


def test_bad_input_fails_the_run(cluster):
    run = cluster.submit("submit.py", "run", "missing.yaml")
    assert run.status == 1
    assert "citytide: missing.yaml: No such file" in run.said


def test_the_cluster_listens_on_loopback_only(cluster):
    listening = [c.laddr.ip for p in cluster.processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)

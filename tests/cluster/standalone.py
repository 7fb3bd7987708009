"""A standalone master and two workers on loopback, with nothing of the checkout but a copy of dist/."""

import json
import os
import re
import secrets
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyspark

DIST = Path(__file__).parents[2] / "dist"
USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}  # root can write anywhere
_HOSTS = ("127.0.0.2", "127.0.0.3")  # Spark never speculates on the host of the first attempt


@dataclass
class Submitted:
    status: int
    said: str
    events: list[dict]

    def of(self, kind):
        return [event for event in self.events if event["Event"] == f"SparkListener{kind}"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.dist, self.processes = folder, folder / "dist", []
        java = Path(os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1])
        self.variables = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(folder / "no-home"),
            "LANG": "C.UTF-8",
            "JAVA_HOME": str(java),
            "SPARK_HOME": str(folder / "spark"),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(self.writable("scratch")),
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # five JVMs share a small machine
        }

    def writable(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        if USER:
            shutil.chown(self.folder / name, USER["user"])
        return self.folder / name

    def start(self):
        spark = self.folder / "spark"
        for part in ("bin", "jars", "python"):
            shutil.copytree(Path(pyspark.__file__).with_name(part), spark / part)
        (spark / "RELEASE").touch()
        (spark / "conf").mkdir()
        site = {
            "spark.authenticate": "true",
            "spark.authenticate.secret": secrets.token_hex(16),
            "spark.network.crypto.enabled": "true",
            "spark.master.rest.enabled": "false",
            "spark.ui.enabled": "false",
            "spark.eventLog.enabled": "true",
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
        }
        (spark / "conf" / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in site.items()))
        self._daemon("master", "master.Master", "127.0.0.1", "--port", "0")
        shutil.copytree(DIST, self.dist)
        (self.dist / "environment").mkdir()
        subprocess.run(["tar", "-xzf", "environment.tar.gz", "-C", "environment"], cwd=self.dist, check=True)
        subprocess.run(["chmod", "-R", "a-w", self.dist / "environment"], check=True)  # as YARN leaves it
        self.master = self._await("master", r"Starting Spark master at (spark://\S+)")[1]
        for host in _HOSTS:
            self._daemon(host, "worker.Worker", host, "-c", "1", "-m", "1g", "-d", self.writable(host), self.master)
        for host in _HOSTS:
            self._await(host, "Successfully registered with master")

    def _daemon(self, name, main, host, *arguments):
        command = [self.folder / "spark/bin/spark-class", f"org.apache.spark.deploy.{main}", "--host", host]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes.append(
                psutil.Popen(
                    [*command, "--webui-port", "0", *arguments],
                    env=self.variables | {"SPARK_LOCAL_IP": host},
                    cwd=self.folder,
                    stdout=log,
                    stderr=log,
                    **USER,
                )
            )

    def _await(self, name, pattern):
        log, deadline = self.folder / f"{name}.log", time.monotonic() + 120
        while not (found := re.search(pattern, log.read_text())):
            assert time.monotonic() < deadline, log.read_text()
            assert all(process.poll() is None for process in self.processes), log.read_text()
            time.sleep(0.1)
        return found

    def family(self):
        return [member for process in self.processes for member in (process, *process.children(recursive=True))]

    def kill_executor(self, number):
        for process in (child for worker in self.processes[1:] for child in worker.children()):
            with suppress(psutil.NoSuchProcess):  # an earlier application's executor may be ending
                if f"--executor-id {number} " in " ".join(process.cmdline()):
                    process.kill()

    def stop(self):
        family = self.family()
        for process in family:
            process.kill()
        psutil.wait_procs(self.processes, timeout=5)
        subprocess.run(["chmod", "-R", "u+w", self.folder], check=False)

    def submit(self, *arguments, properties=(), variables=(), watch=lambda line: None):
        """The command of docs/clusters.md, with the cluster's size. `watch` sees the driver's log as it is written."""
        events = self.writable(f"events-{secrets.token_hex(4)}")
        sizes = {"spark.cores.max": 2, "spark.executor.cores": 1, "spark.executor.memory": "768m"}
        command = [self.folder / "spark/bin/spark-submit", "--master", self.master]
        command += ["--properties-file", "standalone.properties", "--load-spark-defaults"]
        for key, value in (sizes | {"spark.eventLog.dir": events} | dict(properties)).items():
            command += ["--conf", f"{key}={value}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command, lines = ["timeout", "400", *command, *arguments], []
        with subprocess.Popen(command, cwd=self.dist, env=self.variables | dict(variables), **pipes, **USER) as driver:
            for line in driver.stdout:
                watch(line)
                lines.append(line)
        said = "".join(line for line in lines if not line.startswith("\tat "))
        print(re.sub(r".* INFO .*\n", "", said))
        logged = [json.loads(line) for file in events.glob("[!.]*") for line in file.read_text().splitlines()]
        return Submitted(driver.returncode, said, logged)

"""The whole demo, behind a proxy that records, asks the network for nothing."""

import os
import socketserver
import subprocess
import sys
import threading

import pytest

_FETCH = """
import contextlib, urllib.request
from citytide.jobs.spark.session import spark_context
with contextlib.suppress(Exception):
    urllib.request.urlopen("http://127.0.0.1:{port}/python")
with contextlib.suppress(Exception):
    spark_context()._jvm.java.net.URL("http://127.0.0.1:{port}/java").openStream()
"""


@pytest.fixture
def proxy():
    """Its port, the variables that send Python and Java through it, and the requests that it has refused."""
    requests = []

    class Record(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().decode().strip())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Record) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_address[1]
        unset = ("PROXY", "SCARF_NO_ANALYTICS", "DO_NOT_TRACK", "MLFLOW_DISABLE_TELEMETRY", "CI", "PYTEST_CURRENT_TEST")
        environment = {name: value for name, value in os.environ.items() if not name.upper().endswith(unset)}
        environment |= dict.fromkeys(
            ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{port}"
        )
        options = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
        yield port, environment | {"JAVA_TOOL_OPTIONS": " ".join([*options, "-Dhttp.nonProxyHosts="])}, requests
        server.shutdown()


def test_the_proxy_sees_python_and_java(proxy):
    port, environment, requests = proxy
    subprocess.run([sys.executable, "-c", _FETCH.format(port=port)], env=environment, check=True)
    assert requests == [f"GET http://127.0.0.1:{port}/{name} HTTP/1.1" for name in ("python", "java")]


def test_the_demo_makes_no_request(proxy, tmp_path):
    _, environment, requests = proxy
    for words in (
        ["demo", "."],
        ["compare", "CITY.yaml"],
        ["export", "CITY.yaml", "fusion", "a.gpkg", "--crs=EPSG:4547"],
    ):
        subprocess.run([sys.executable, "-m", "citytide", *words], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "out" / "results" / "fusion.parquet").exists()
    assert requests == []

"""A real S3 server for tests: SeaweedFS, on loopback alone and with its telemetry off."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from pyarrow.fs import S3FileSystem

BUCKET = "city"
ACCESS_KEY, SECRET_KEY = "TESTACCESSKEY", "test-secret-of-this-server"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def s3_server(folder):
    """Yields a client. Meanwhile the AWS environment variables lead to this server."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH; conda-forge has it as seaweedfs")
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.ip.bind": "127.0.0.1",
        "s3.config": folder / "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            patch.delenv("AWS_SESSION_TOKEN", raising=False)
            for name, value in environment.items():
                patch.setenv(name, value)
            client = S3FileSystem(
                access_key=ACCESS_KEY,
                secret_key=SECRET_KEY,
                region="us-east-1",
                endpoint_override=endpoint,
                allow_bucket_creation=True,
            )
            _wait_until_writable(client, server, folder / "log")
            yield client
        finally:
            server.kill()
            for name, port in ports.items():  # it makes these whatever its options say
                Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


def _wait_until_writable(client, server, log):
    deadline = time.monotonic() + 90
    while True:
        try:
            client.create_dir(BUCKET)
            for name in ("first", "second"):  # after its first write, a young server stalls for 15 s
                with client.open_output_stream(f"{BUCKET}/{name}") as file:
                    file.write(b"ready" * 10_000)
            return
        except OSError:
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)

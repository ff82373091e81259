"""A real S3-compatible server, which speaks to nothing but loopback."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import pyarrow.fs
from deployments import eventually, find_program, free_port

# With these, no client looks for credentials or a region anywhere else.
AWS_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_REGION": "us-east-1",
    "NO_PROXY": "*",
    "no_proxy": "*",
}


class Seaweed:
    """Put `AWS_ENVIRONMENT` into the environment first."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp())
        self._ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.endpoint = f"127.0.0.1:{self._ports['s3.port']}"
        keys = {"accessKey": "test", "secretKey": "test-secret"}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.client = pyarrow.fs.S3FileSystem(
            access_key=keys["accessKey"],
            secret_key=keys["secretKey"],
            region="us-east-1",
            scheme="http",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            retry_strategy=pyarrow.fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )
        self.start()

    def start(self):
        options = self._ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self.folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 50,
            "volume.minFreeSpace": 0,
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [find_program("weed"), "server", *(f"-{k}={v}" for k, v in options.items())]
        # It would make seven volumes at first, and keep writers waiting 15 seconds for them.
        environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log
            )
        eventually(self._takes_a_file)

    def _takes_a_file(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(OSError):
            self.client.create_dir("test")
            with self.client.open_output_stream("test/probe") as stream:
                stream.write(b"probe" * 1000)
            return True

    def new_url(self, bucket="test"):
        query = f"endpoint_override={self.endpoint}&scheme=http&region=us-east-1"
        return f"s3://{bucket}/{uuid.uuid4().hex}?{query}"

    def stop(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.stop()
        for port in self._ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()
        shutil.rmtree(self.folder)

"""A real S3 server, SeaweedFS, on loopback. Unlike a mock, it refuses a wrong secret."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from support.programs import eventually, free_port, program

BUCKET = "archive"
KEY, READER_KEY, SECRET = "dummy-writer", "dummy-reader", "dummy-secret-0123"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class S3:
    def __init__(self):
        self.weed = program("weed")
        self.folder = Path(tempfile.mkdtemp(prefix="pipegauge-s3-"))
        ports = set()
        while len(ports) < len(_PORTS):
            ports.add(free_port())
        self.ports = dict(zip(_PORTS, ports, strict=True))
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
            for key, actions in ((KEY, ["Admin", "Read", "Write", "List"]), (READER_KEY, ["Read", "List"]))
        ]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))

    def start(self):
        flags = {
            **self.ports,
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3": "true",
            "s3.ip.bind": "127.0.0.1",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.folder / "s3.sock",
            "filer.localSocket": self.folder / "filer.sock",
            "master.telemetry": "false",
            "master.electionTimeout": "300ms",
            "master.volumeSizeLimitMB": 16,
            "volume.max": 50,
            "volume.minFreeSpace": "10MiB",
        }
        command = [self.weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
        # One volume is enough. Even so, it holds writes back for its first quarter of a minute.
        environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        eventually(self._takes_writes)

    def _takes_writes(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        try:
            return self.client("").put("ready", b"yes")  # which also creates the bucket
        except (BaseError, OSError):
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()

    def client(self, prefix):
        """Always with keys: a client without them would ask the cloud's metadata address."""
        return S3Store(
            BUCKET,
            prefix=prefix,
            endpoint=self.endpoint,
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def new_archive(self):
        """The `[archive]` settings of an empty prefix."""
        url = f"s3://{BUCKET}/{uuid.uuid4().hex[:12]}"
        return {"url": url, "endpoint": self.endpoint, "access_key_id": KEY, "secret_access_key": SECRET}

    def files(self, archive):
        client = self.client(archive["url"].rpartition("/")[2])
        return {one["path"]: bytes(client.get(one["path"]).bytes()) for one in client.list().collect()}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
        for name, port in self.ports.items():  # it cannot be told where to put these
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

"""A real `pipegauge serve` on loopback, for the benchmarks that need one."""

import json
import socket
import subprocess
import sys
from pathlib import Path


class Server:
    def __init__(self, folder: Path, store: str | None = None):
        self.folder = folder
        self.store = store or f"sqlite:///{folder / 'pipegauge.db'}"
        (folder / "pipegauge.toml").write_text(f"store = {json.dumps(self.store)}\n")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def command(self, *arguments: str) -> subprocess.Popen:
        command = [sys.executable, "-m", "pipegauge", *arguments]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)

    def start(self) -> None:
        self.process = self.command("serve", "--port", str(self.port))
        if not self.process.stdout.readline():
            sys.exit("The server did not start.")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

"""A real Dask scheduler and two worker processes on loopback, which work in a folder of their own."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.programs import eventually, free_port, listening


@contextmanager
def dask_cluster():
    """Yield the scheduler's address and the workers' processes."""
    distributed = pytest.importorskip("distributed")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    Path("dask").mkdir()
    environment = os.environ | {
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s",  # how long the others try a dead worker
    }
    with ExitStack() as stack:

        def start(program, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments]
            command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen(command, cwd="dask", env=environment))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        eventually(lambda: listening(port))
        workers = [
            start("worker", address, "--no-nanny", "--nthreads=1", "--local-directory=.") for _ in "ab"
        ]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers

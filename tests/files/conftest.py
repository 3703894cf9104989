from pathlib import Path

import pytest

from pipegauge._sources.file_options import FileOptions
from pipegauge._sources.files import read_files


@pytest.fixture
def read():
    """Save text or bytes as a file, and read it."""

    def read(content, name="runs.csv", timezone="UTC", **options):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_files([name], FileOptions(**options), timezone)

    return read

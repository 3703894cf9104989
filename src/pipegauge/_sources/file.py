"""The `file` source: exports that something else keeps writing."""

from pathlib import Path

from pipegauge._model.errors import InputError, SourceError
from pipegauge._model.settings import Names, TimeZone
from pipegauge._sources.base import Reading, Request, Source
from pipegauge._sources.file_options import FileOptions
from pipegauge._sources.files import read_files
from pipegauge._sources.files.paths import STANDARD_INPUT, expand


class FileSource(Source, FileOptions):
    path: Names  # files, globs or folders
    timezone: TimeZone | None = None

    def read(self, request: Request) -> Reading:
        """Read the files that are new or changed, or all of them if the way to read them has changed."""
        if STANDARD_INPUT in self.path or not self.path:
            raise SourceError("`path` must name a file, a glob or a folder.")
        timezone = self.timezone or request.timezone
        manner = self.model_dump(mode="json", exclude={"path"}, exclude_defaults=True) | {
            "timezone": timezone
        }
        cursor = request.cursor or {}
        seen = cursor.get("files", {}) if cursor.get("manner") == manner else {}
        try:
            # Stamped before it is read, so that a file which grows meanwhile is read again next time.
            stamps = {name: _stamp(Path(name)) for name in expand(self.path)}
            changed = [name for name, stamp in stamps.items() if stamp != seen.get(name)]
            changed.sort(key=lambda name: stamps[name][0])  # the newest copy of a run stands
            reading = read_files(changed, self, timezone)
        except (InputError, OSError) as error:
            raise SourceError(str(error)) from None
        return Reading(reading.runs, {"manner": manner, "files": stamps}, notes=reading.notes)


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_mtime_ns, status.st_size, status.st_ctime_ns]

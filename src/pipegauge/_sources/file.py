"""The `file` source: exports that something else keeps writing."""

from pydantic import Field

from pipegauge._model.errors import InputError, SourceError
from pipegauge._model.settings import Names, TimeZone
from pipegauge._sources.base import Reading, Request, Source
from pipegauge._sources.changed_files import Listing
from pipegauge._sources.file_options import FileOptions
from pipegauge._sources.files import read_files
from pipegauge._sources.files.paths import HISTORIES


class FileSource(Source, FileOptions):
    path: Names = Field(min_length=1)  # files, globs or folders
    timezone: TimeZone | None = None

    def read(self, request: Request) -> Reading:
        listing = Listing.of(self.path, *HISTORIES)
        changed = listing.changed((request.cursor or {}).get("files", ()))
        try:
            reading = read_files(list(map(str, changed)), self, self.timezone or request.timezone)
        except InputError as error:
            raise SourceError(str(error)) from None
        return Reading(reading.runs, {"files": [*listing.stamps.values()]}, notes=reading.notes)

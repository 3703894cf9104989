"""Which of a source's files are new or changed since its last reading."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from pipegauge._model.errors import InputError, SourceError
from pipegauge._sources.files import limits
from pipegauge._sources.files.paths import STANDARD_INPUT, check_size, expand


@dataclass(frozen=True, slots=True)
class Listing:
    """Taken before the files are read, so that one which grows meanwhile is read again next time."""

    stamps: dict[Path, str]  # a digest of each file's name, size and times: a cursor may hold very many

    @classmethod
    def of(cls, patterns: Sequence[str], *in_a_folder: str) -> "Listing":
        """A pattern is a file, a glob, or a folder to search for the names `in_a_folder`."""
        if STANDARD_INPUT in patterns:
            raise SourceError("`path` must name a file, a glob or a folder.")
        try:
            statuses = {Path(name): Path(name).stat() for name in expand(patterns, in_a_folder)}
        except (InputError, OSError) as error:
            raise SourceError(f"{error} Check `path`. The working folder is {Path.cwd()}.") from None
        stamps = {}
        # The oldest first, so that the newest copy of a run stands.
        for file, status in sorted(statuses.items(), key=lambda item: item[1].st_mtime_ns):
            facts = ascii((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            stamps[file] = blake2b(facts.encode(), digest_size=8).hexdigest()
        return cls(stamps)

    def changed(self, earlier: Collection[str]) -> list[Path]:
        known = set(earlier)
        return [file for file, stamp in self.stamps.items() if stamp not in known]


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong."""
    try:
        yield
    except OSError as error:
        raise SourceError(f"Cannot read {file}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise SourceError(f"{file} is not UTF-8. Save it again as UTF-8.") from None
    except RecursionError:
        raise SourceError(f"{file} is nested too deeply to be read.") from None
    except InputError as error:
        raise SourceError(f"{file}: {error}") from None


def whole_text(file: Path) -> str:
    check_size(file.stat().st_size, limits.JSON_BYTES, "it", "one JSON document")
    return file.read_text(encoding="utf-8-sig")

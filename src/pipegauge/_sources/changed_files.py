"""Which of a source's files are new or changed since its last reading."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape, glob
from hashlib import blake2b
from pathlib import Path

from pipegauge._model.errors import InputError, SourceError

MAX_BYTES = 256 * 2**20  # of one JSON document


@dataclass(frozen=True, slots=True)
class Listing:
    stamps: dict[Path, str]  # a digest of each file's name, size and time: a cursor may hold very many

    @classmethod
    def of(cls, patterns: Iterable[str], *in_a_folder: str) -> "Listing":
        """A pattern is a file, a glob, or a folder to search for the names `in_a_folder`."""
        stamps = {}
        for pattern in patterns:
            given = Path(pattern).expanduser()
            wanted = [escape(str(given)) if given.exists() else str(given)]
            if given.is_dir():
                wanted = [f"{wanted[0]}/**/{name}" for name in in_a_folder]
            found = (Path(name) for each in wanted for name in glob(each, recursive=True))  # noqa: PTH207
            files = sorted(filter(Path.is_file, found))
            if not files:
                raise SourceError(f"No file matches {given.absolute()}. Check `path` and who may list it.")
            stamps.update({file: _stamp(file) for file in files})
        return cls(stamps)

    def changed(self, earlier: Collection[str]) -> list[Path]:
        known = set(earlier)
        return [file for file, stamp in self.stamps.items() if stamp not in known]


def _stamp(file: Path) -> str:
    with reading(file):
        status = file.stat()
    return blake2b(ascii((file, status.st_size, status.st_mtime_ns)).encode(), digest_size=8).hexdigest()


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
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES // 2**20} MB, the limit for one JSON document.")
    return file.read_text(encoding="utf-8-sig")

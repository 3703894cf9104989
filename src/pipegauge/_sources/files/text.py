"""A text file as blocks of UTF-8. ASCII, which most exports are, is passed on without decoding."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipegauge._model.errors import InputError
from pipegauge._sources.files import limits
from pipegauge._sources.files.remarks import Remark

BLOCK_BYTES = 8 * limits.MB
_SAMPLE_LINES = 200
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_NARROW = ["utf_8", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"]
_NARROW += ["cp932", "gb18030", "cp949", "cp950"]


@dataclass(slots=True)
class Text:
    path: Path
    origin: str
    encoding: str | None  # None until a byte is met that is not ASCII
    remarks: list[Remark]

    def blocks(self) -> Iterator[bytes]:
        """Blocks that end where a line does, unless that line is over the limit."""
        decoder = None
        with self.path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                block += file.readline(limits.LINE_BYTES)
                if not self.encoding and (not block.isascii() or _is_wide(block)):
                    self.encoding = self._detected(block)
                if self.encoding:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    try:
                        block = decoder.decode(block, not file.peek(1)).removeprefix("\ufeff").encode()
                    except UnicodeError:
                        raise self._undecodable(f"is not {self.encoding} throughout") from None
                if b"\0" in block:  # bcp writes one for an empty string
                    if block.count(b"\0") > len(block) // 4:
                        raise self._undecodable("is full of NUL bytes, so it is damaged or is not text")
                    block = block.replace(b"\0", b"")
                yield block if b"\n" in block else block.replace(b"\r", b"\n")

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines, each with the number of its first line."""
        number, rest = 1, b""
        for block in self.blocks():
            block = rest + block
            self._check_line_lengths(number, block)
            end = block.rfind(b"\n") + 1
            block, rest = block[:end], block[end:]
            if block:
                yield number, block
                number += count_lines(block)
        if rest:
            yield number, rest

    def _check_line_lengths(self, number: int, block: bytes) -> None:
        start = 0
        while len(block) - start > limits.LINE_BYTES:
            end = block.rfind(b"\n", start, start + limits.LINE_BYTES + 1)
            if end < 0:
                number += block.count(b"\n", 0, start)
                limit = limits.in_words(limits.LINE_BYTES)
                raise InputError(
                    f"{self.origin}, line {number} is longer than {limit}, the limit for a line."
                )
            start = end + 1

    def _detected(self, block: bytes) -> str:
        from charset_normalizer import from_bytes

        if _is_wide(block):
            known, sample = _WIDE, block[: min(len(block), 40_000) // 4 * 4]
        else:
            telling = [line for line in block.splitlines(keepends=True) if not line.isascii()]
            known, sample = _NARROW, b"".join(telling[:: len(telling) // _SAMPLE_LINES + 1])
        fits = list(from_bytes(sample, cp_isolation=known, threshold=1, preemptive_behaviour=False))
        if not fits:
            raise self._undecodable("is not text in a usual encoding, nor xlsx or Parquet")
        # A few names are too little to tell code pages apart, so the commonest wins a tie.
        tied = [name for fit in fits if fit.chaos <= fits[0].chaos for name in fit.could_be_from_charset]
        name = "cp1252" if "cp1252" in tied else fits[0].encoding
        name = "utf_8" if any("utf_8" in fit.could_be_from_charset for fit in fits) else name
        if not name.startswith("utf"):
            self.remarks.append(Remark(f"read as {name}. If names look wrong, give --encoding.", self.origin))
        return name

    def _undecodable(self, problem: str) -> InputError:
        return InputError(f"{self.origin} {problem}. If you know its encoding, give it with --encoding.")


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))  # quicker than `bytes.count`


def _is_wide(block: bytes) -> bool:
    return block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or block[:16].count(b"\0") > 3

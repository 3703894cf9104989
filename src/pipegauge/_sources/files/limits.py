"""How much a file may hold. Each limit is far above real use, and is stated in docs/input.md."""

MB = 2**20
GB = 2**30

FILE_BYTES = 32 * GB  # as stored, and after decompression
JSON_BYTES = 256 * MB  # one JSON document, which is parsed whole
JSON_LINES_BYTES = 2 * GB
WORKBOOK_BYTES = GB  # after decompression
WORKBOOK_CELLS = 50_000_000  # the rectangle from A1 to the last cell of a sheet
PARQUET_ROWS = 2_000_000_000
LINE_BYTES = MB
COLUMNS = 2_000
NESTING = 64
TITLE_LINES = 100

_EXPANSION = 250  # run histories shrink 5 to 50 times
_ANY_EXPANSION_BELOW = 64 * MB


def too_compressed(unpacked: int, packed: int) -> bool:
    return unpacked > max(_ANY_EXPANSION_BELOW, packed * _EXPANSION)


TOO_COMPRESSED = f"expands to more than {_EXPANSION} times its size, which is the limit."


def in_words(size: int) -> str:
    return f"{size // GB} GB" if size >= GB else f"{size // MB} MB"

"""Text that stays text when a CSV is opened in a spreadsheet."""

import polars as pl


def as_text(cells: pl.Expr) -> pl.Expr:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    return cells.str.replace(r"^([=+\-@\t\r])", "'$1")

"""Verdicts in, incidents out. No I/O."""

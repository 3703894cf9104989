"""Runs that never came, and runs that do not end."""

"""A module for each kind of watch."""

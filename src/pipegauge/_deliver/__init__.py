"""The archive, the run log and alerts."""

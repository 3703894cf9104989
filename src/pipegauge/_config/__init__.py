"""`pipegauge.toml`, validated."""

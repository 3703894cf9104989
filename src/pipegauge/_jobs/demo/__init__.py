"""`pipegauge demo`."""

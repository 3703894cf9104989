"""What the `postgres`, `sqlserver` and `sql` watches are made of."""

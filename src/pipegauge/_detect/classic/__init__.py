"""The classic recipes: regression for durations; rules, then a forest, for rows."""

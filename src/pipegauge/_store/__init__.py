"""All of our own SQL, and its migrations."""

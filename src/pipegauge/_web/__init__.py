"""The server: dashboard, API and receivers."""

"""OpenLineage events, from files here and over HTTP in the server. `merge` is the pure part."""

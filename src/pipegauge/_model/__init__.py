"""Records, frame schemas and errors. Imports nothing else of ours."""

"""The graph API, which builds and edits models."""

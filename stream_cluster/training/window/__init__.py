"""The rows that a refit learns from."""

"""The models topic."""

"""A fitted model: its parts, its labels and its stored form."""

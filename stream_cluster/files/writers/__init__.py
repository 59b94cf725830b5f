"""Labels and events out of a file."""

"""Topics, consumer groups and permissions."""

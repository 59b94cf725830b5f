"""JSON events and labels."""

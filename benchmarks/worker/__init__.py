"""The time and memory of a whole worker on a real broker."""

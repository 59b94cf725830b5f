"""A file's cells, in blocks, whatever its format."""

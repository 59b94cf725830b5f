"""Models: how rows are scaled, clustered and labelled. Nothing here knows of streams."""

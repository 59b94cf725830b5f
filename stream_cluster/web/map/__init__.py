"""The map of the clusters: a plane to draw on, and where centres and events lie in it."""

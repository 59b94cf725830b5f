"""What assigns a scaled point to a cluster: centroids, prototypes or a mixture."""

"""k-means: seeds, a swap search on a coreset, and Lloyd's steps."""

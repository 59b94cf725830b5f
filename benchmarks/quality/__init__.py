"""How good the clusters and the scores are, on public data."""

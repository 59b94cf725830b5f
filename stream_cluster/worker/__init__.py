"""The worker: every one labels, and the one that holds the input's partition 0 also trains."""

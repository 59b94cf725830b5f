"""Samples the input and refits. The worker that holds the input's partition 0 runs this."""

"""Events in, labels and dead letters out. Every worker runs this."""

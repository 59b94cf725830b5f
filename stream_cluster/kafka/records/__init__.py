"""Kafka's record batches, as columns."""

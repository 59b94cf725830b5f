"""Fetches, the consumer group and its offsets."""

"""Avro events and labels."""

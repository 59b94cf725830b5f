"""The Schema Registry, and values that name their schema."""

"""msgpack events and labels."""

"""From the input's units to the space that distances are measured in."""

"""Which columns are features, and their values."""

"""Which cluster gets which id."""

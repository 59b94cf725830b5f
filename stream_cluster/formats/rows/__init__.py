"""What every decoding kernel shares: the plan of the wanted fields, and the way from their values into a row."""

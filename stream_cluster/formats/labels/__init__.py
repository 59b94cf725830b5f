"""What labels and moves hold beside their fixed keys, in any format, and the way to read them back."""

"""Refits for a table, in which each living key counts once."""

"""Texts: the vectors that they are clustered by, and the keywords that describe their clusters."""

"""Table mode: each key has one present row, and its label follows both that row and the model."""

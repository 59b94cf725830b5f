"""The kinds of event that `formats` and `cliffs` time, each with the way in which plain Python would read it."""

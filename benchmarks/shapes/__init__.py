"""The kinds of event that `formats` and `variants` time, each with the way in which plain Python would read it."""

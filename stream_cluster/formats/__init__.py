"""Events to rows, and labels to bytes.

Kernels read and write msgpack. Libraries turn every other format into msgpack on the way in, and out of it on the way
out. An event that the kernels do not recognise is read again by `features.events`, which accepts or rejects it.
"""

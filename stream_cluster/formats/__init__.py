"""Events to rows, and labels to bytes.

Each format has a deserializer that decodes a block, and may have a serializer that encodes its labels. What a label
copies from its event passes between them as `Fragments`. An event that the kernels do not recognise is read again by
its library and `features.events`, which accepts or rejects it.
"""

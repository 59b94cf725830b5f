"""The speed of the parts that need no broker: formats, fitting, labelling and the file commands."""

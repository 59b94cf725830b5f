"""Tables in and out. `reader.open_reader` turns a file into rows of features for every command that takes one.

A file is read once, in blocks: `open_table` picks the format's reader, which gives cells; `selection` picks the columns
from the first block; `extraction` turns each block's cells into numbers, or into the cause of a row's rejection.
"""

"""When to refit, on which rows, whether to publish, and under which ids. Free of I/O: time comes in as a number."""

"""What the Avro and Protobuf kernels share: a schema as a table of steps, and the way from a value into a row."""

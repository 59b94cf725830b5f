"""Everything that speaks to Kafka, and the only code that imports aiokafka.

aiokafka opens and authenticates connections, encodes the protocol and runs the consumer group. Records bypass its
consumer and producer, which make an object of each: they are fetched into reused buffers and handled in columns.
"""

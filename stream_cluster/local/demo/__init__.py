"""The demo: a made-up stream through a real Kafka and a real worker."""

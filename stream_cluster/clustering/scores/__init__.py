"""How strange an event is, beside what a model holds to be ordinary."""

"""What a sample of events decodes to and, if none does, why."""

"""What operators do to a stream from outside: `check`, the `models` commands and dead letters. No worker runs these."""

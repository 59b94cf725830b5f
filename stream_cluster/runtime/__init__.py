"""Tasks, threads and logs."""

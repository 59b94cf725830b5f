"""What any long-running process needs: tasks, threads, memory, logs and TLS."""

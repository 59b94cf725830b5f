"""A refit policy for each value of `input.group`, in one history."""

"""How many threads are worth starting."""

from functools import cache


@cache
def available_cpus() -> int:
    """The cores that this process may use, given its affinity and its container's CPU limit."""
    from joblib import cpu_count

    return int(cpu_count())

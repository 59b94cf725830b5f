"""When Python looks for cycles of garbage."""

import atexit
import gc

_USUAL_THRESHOLDS = gc.get_threshold()


def collect_seldom() -> None:
    """For a command that ends by itself. Walking what the libraries load, over and over, is a third of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Python would walk it again on its way out.


def collect_as_usual() -> None:
    """For one that runs until stopped, where an error's cycle could otherwise hold a large buffer for long."""
    gc.set_threshold(*_USUAL_THRESHOLDS)

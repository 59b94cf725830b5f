"""Programs that some tests need and that pip can't install."""

import os
import shutil

import pytest


def require_program(*names: str) -> str:
    """The path of the first of these that is installed. Without one the test is skipped, or in CI it fails."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{names[0]} is not installed")
    return path

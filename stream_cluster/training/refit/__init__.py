"""One refit: candidates, and the test that they must pass."""

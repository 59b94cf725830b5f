"""Strikes a fleet of workers under load, then audits every record that it wrote. See `python -m tests.chaos --help`."""

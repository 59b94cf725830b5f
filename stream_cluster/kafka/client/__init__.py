"""Connections to the brokers, and where requests go."""

"""Batches, and idempotent and transactional writes."""

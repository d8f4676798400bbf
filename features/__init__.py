"""Observations to features, in batches."""

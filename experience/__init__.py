"""Batches of transitions, from environments or logs."""

"""Ground truth, and value error against it."""

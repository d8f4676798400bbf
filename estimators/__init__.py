"""Arrays in, weights out."""

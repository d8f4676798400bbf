"""Intervals, checks and the verdict."""

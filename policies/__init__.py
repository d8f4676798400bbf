"""Targets, behaviors and their ratios."""

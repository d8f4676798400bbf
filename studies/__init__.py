"""Whole jobs: runs, comparisons, sweeps and the paper's study."""

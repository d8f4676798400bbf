"""Every combination of estimators, features, settings, behaviors and seeds."""

from .jobs import sweep

__all__ = ["sweep"]

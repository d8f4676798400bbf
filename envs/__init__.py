"""Environments from the literature, registered with Gymnasium."""

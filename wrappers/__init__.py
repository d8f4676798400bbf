"""Gymnasium observation wrappers over the feature maps."""

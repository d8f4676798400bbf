"""The sample, the methods that fit it, and the running estimators."""

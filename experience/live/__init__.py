"""Copying and stepping environments, and recording a user's own loop."""

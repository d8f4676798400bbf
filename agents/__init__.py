"""The agent: experience in, values out."""

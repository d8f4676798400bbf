"""Types, errors and file plumbing that every other folder uses."""

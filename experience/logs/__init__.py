"""Reading, checking and writing logs."""

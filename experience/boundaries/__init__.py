"""Where episodes really begin and end: the one check behind every log format and the recorders."""

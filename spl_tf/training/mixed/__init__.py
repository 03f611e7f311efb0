"""Training one model on many rigs at once."""

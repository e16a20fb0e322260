"""Training methods that any experiment can use."""

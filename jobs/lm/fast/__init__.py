"""The tuned machinery: the same results as plain forward passes, with less work."""

"""Runs as one zip file, to be sent to another workspace."""

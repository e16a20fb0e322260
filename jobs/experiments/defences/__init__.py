"""Defences side by side."""

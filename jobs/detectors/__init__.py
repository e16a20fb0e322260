"""Detectors of generated text. A higher score means more likely human."""

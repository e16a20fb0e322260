"""Suffix attacks. `gcg.py` is the published loop, and `attack.py` drives a search to its end."""

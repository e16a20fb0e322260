"""Adversarial training of a chat model against GCG."""

"""Critic-guided fine-tuning: a generator learns to write what a classifier scores highly."""

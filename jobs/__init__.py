"""What runs: the queue, the experiments and the model code that they share."""

__version__ = "0.3.0"

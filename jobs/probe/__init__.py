"""The probe: what a model makes of typed text. It runs beside the queue, in its own process."""

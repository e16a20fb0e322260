"""DPGAN: its speed beside plain baselines, and the ablation of the published faults."""

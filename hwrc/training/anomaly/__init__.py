"""Training of the anomaly detector, directly on its integer program."""

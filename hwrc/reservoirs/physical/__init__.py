"""Simulated physical reservoirs: float front ends that precede an integer readout."""

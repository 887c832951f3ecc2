"""Reservoir topologies, imported weights, simulated devices and task-independent analysis."""

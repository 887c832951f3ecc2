"""Torch layers that run in float or in exact fixed point, and lower to the integer program."""

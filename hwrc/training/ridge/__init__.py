"""Fitting linear readouts by ridge regression, with quantized weights."""

"""Trainers: ridge regression, gradient descent, hyperparameter tuning and online updates."""

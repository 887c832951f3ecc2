"""Validation, defaults and statistics for series models. No module here imports torch."""

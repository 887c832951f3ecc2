"""The `ModelSpec` registry, and one module for each model."""

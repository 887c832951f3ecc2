"""Frozen settings, shared by the command line and the Python API. They import only the stdlib."""

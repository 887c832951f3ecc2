"""The targets that run an integer program. Nothing in this package imports torch."""

from pathlib import Path

KITS_DIRECTORY = Path(__file__).with_name("kit-files")
"""Holds a directory for each kit: a link to export/ in the repository, and a copy in a wheel."""

"""File format readers. `registry` maps each suffix to its reader."""

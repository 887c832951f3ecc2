"""Design studies: reservoir analysis, parameter sweeps, and search under a budget."""

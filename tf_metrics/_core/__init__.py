"""Statistics, nests, the encoding of state, checks and warnings. Depends on NumPy alone."""

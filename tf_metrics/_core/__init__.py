"""Storage, reducers, episode tracking and state encoding. Depends on NumPy alone."""

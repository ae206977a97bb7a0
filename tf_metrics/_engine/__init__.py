"""What an episode is: a compiled kernel, its twin in NumPy, and the checks before them."""

"""How the runs of a sweep are doing, while they still write."""

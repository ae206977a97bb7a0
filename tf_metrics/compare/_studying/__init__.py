"""Runs as the seeds of methods on tasks: how they get those labels, and their scores."""

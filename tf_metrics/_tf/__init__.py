"""What the TensorFlow-facing modules share: tags, summaries, replicas and calls to Python."""

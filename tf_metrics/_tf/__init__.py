"""What the TensorFlow-facing modules share: names, tracing, checkpoints and summaries."""

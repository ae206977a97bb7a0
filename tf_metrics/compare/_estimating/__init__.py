"""From scores to estimates, intervals and verdicts. Nothing here touches a file."""

"""Other libraries' private habits, and the formats of earlier releases."""

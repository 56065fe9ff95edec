"""The first stage: a sample of a text, into its dialect."""

"""Running steps: state, the order of the data, records, validation, checkpoints and signals."""

"""From a graph of tensors to running code. It knows nothing of specs or files."""

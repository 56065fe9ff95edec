"""From a spec and its data to the graph of one step."""

"""The ops that a spec can name. Each is one annotated function over the graph's primitives."""

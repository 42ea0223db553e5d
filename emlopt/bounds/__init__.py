"""Graph and input boxes -> bounds on every node."""

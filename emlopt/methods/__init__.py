"""The solving methods, their table, and the scheduler that runs them."""

"""The user's Pyomo model -> a sparse program."""

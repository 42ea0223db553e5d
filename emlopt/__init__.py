"""Trained models as constraints in Pyomo, solved fast to a checked optimum."""

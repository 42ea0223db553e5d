"""The bridge to Pyomo: the Predictor, reading and writing models, `solve` and the check."""

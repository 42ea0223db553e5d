"""All that knows Pyomo: the Predictor, reading and writing models, `solve` and the check."""

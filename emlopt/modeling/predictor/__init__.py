"""The Predictor component, and what a user declares with it."""

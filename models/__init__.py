"""Ready-made decision models, and the command line."""

"""Graph and bounds -> sparse rows. Only this package knows how a model is formulated."""

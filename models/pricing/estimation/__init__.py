"""The effect of price on demand, and the level of demand apart from it."""

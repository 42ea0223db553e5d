"""Keeping claims true of the user's own objects, which round otherwise than the graph does."""

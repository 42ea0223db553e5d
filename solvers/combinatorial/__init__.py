"""Knapsacks and bin packing."""

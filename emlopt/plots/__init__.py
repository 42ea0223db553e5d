"""Figures, made with the Figure API of matplotlib so that no global state changes."""

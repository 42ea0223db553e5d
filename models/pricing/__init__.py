"""Prices from sales data."""

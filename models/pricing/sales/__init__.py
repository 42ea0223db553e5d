"""A table of sales, made into one usable observation for each product and period."""

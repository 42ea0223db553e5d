"""Finding the rows of a table that are sums of others."""

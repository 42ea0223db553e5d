"""Branch and bound for a sum of trees, with a bound by dual decomposition."""

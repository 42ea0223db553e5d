"""Branch and bound on the decisions and the neurons of the whole problem, joined into one circuit."""

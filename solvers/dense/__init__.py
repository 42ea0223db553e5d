"""A dense simplex method and branch and bound, for very many small programs."""

"""Spatial branch and bound, on the inputs and on the neurons of the whole problem."""

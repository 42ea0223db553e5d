"""The MILP: a mixed-integer relaxation for the back-end, refined until it is exact enough."""

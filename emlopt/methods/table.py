"""The table of methods. To add a method, add its line here.

Exact methods are tried in this order, from the one that uses most of a problem's structure to the one that uses least.
"""

from emlopt.methods.decomposition.method import DECOMPOSITION
from emlopt.methods.heuristics.annealing import ANNEALING
from emlopt.methods.heuristics.gradient_descent import GRADIENT_DESCENT
from emlopt.methods.heuristics.neighbourhoods import NEIGHBOURHOODS
from emlopt.methods.method import Method
from emlopt.methods.milp.method import MILP
from emlopt.methods.spatial.method import BOX_SEARCH, NEURON_SEARCH
from emlopt.methods.trees.method import TREE_SEARCH

METHODS: list[Method] = [
    ANNEALING,
    GRADIENT_DESCENT,
    TREE_SEARCH,
    DECOMPOSITION,
    BOX_SEARCH,
    NEURON_SEARCH,
    MILP,
    NEIGHBOURHOODS,
]

"""What each ONNX operator means. A new operator is one function, and one entry in its file's table."""

from emlopt.graph.onnx.operators import (
    activations,
    arithmetic,
    classifiers,
    comparisons,
    constants,
    movement,
    piecewise,
    trees,
    windows,
)
from emlopt.graph.onnx.operators.call import Operator

OPERATORS: dict[str, Operator] = {
    name: operator
    for module in (activations, arithmetic, classifiers, comparisons, constants, movement, piecewise, trees, windows)
    for name, operator in module.OPERATORS.items()
}
# Where one of these occurs, the reader keeps the exact steps from each input.
COMPARING = frozenset({*trees.OPERATORS, *comparisons.OPERATORS} - {"Where", "Not"})

"""What each ONNX operator means. A new operator is one function, and one entry in its file's table."""

from emlopt.graph.operators import activations, arithmetic, constants, movement, trees
from emlopt.graph.operators.call import Operator

OPERATORS: dict[str, Operator] = {
    **constants.OPERATORS,
    **movement.OPERATORS,
    **arithmetic.OPERATORS,
    **activations.OPERATORS,
    **trees.OPERATORS,
}
COMPARING = trees.COMPARING

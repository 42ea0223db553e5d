"""What the function of an operator is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from emlopt.graph.builder import GraphBuilder
from emlopt.graph.limits import RefusalError
from emlopt.graph.onnx.schemas import DType
from emlopt.graph.tensor import Constant, Symbolic, Tensor


@dataclass(frozen=True, eq=False)
class Call:
    """One ONNX node, with the values of its inputs. An optional input that is left out is None."""

    inputs: list[Tensor | None]
    attributes: dict[str, Any]
    output_count: int
    opset: int
    builder: GraphBuilder
    # Of the result, in the model. The tensors here hold every float as a float64.
    dtype: DType

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def tensor(self, position: int = 0) -> Tensor:
        tensor = self.inputs[position] if self.has(position) else None
        if tensor is None:
            raise ValueError(f"input {position} is missing")
        return tensor

    @property
    def tensors(self) -> list[Tensor]:
        return [self.tensor(position) for position in range(len(self.inputs))]

    def constant(self, position: int) -> Constant:
        tensor = self.tensor(position)
        if isinstance(tensor, Symbolic):
            raise RefusalError(
                f"needs a constant as input {position}, but that depends on the model's inputs. "
                "Write the model without it."
            )
        return tensor

    def setting(self, name: str, position: int, default: Any = None) -> Any:
        """A list that is an attribute in early opsets and an input in later ones."""
        if self.has(position):
            return self.constant(position).ravel().tolist()
        return self.attributes.get(name, default)

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def floats(self, name: str, default: Any = ()) -> Constant:
        return np.asarray(self.attributes.get(name, default), dtype=np.float64)

    def require(self, name: str, *allowed: Any) -> None:
        """Refuse other values of an attribute. The first allowed one is its default."""
        if (value := self.get(name, allowed[0])) not in allowed:
            raise RefusalError(f"has {name}={value!r}, which emlopt does not take. Export it with {allowed[0]!r}.")


Operator: TypeAlias = Callable[[Call], Tensor | Sequence[Tensor]]

"""A Predictor's declaration in a few lines, for a notebook."""

from numbers import Real
from typing import Any

from emlopt.graph.nodes import Node, Trees, kind_of
from emlopt.importers.trained import TrainedModel
from emlopt.modeling.expressions import described, variables_in
from emlopt.modeling.predictor.entries import FlatRow

MOST_SHOWN = 8


def summary(trained: TrainedModel, rows: list[FlatRow], outputs: list[list[Any]]) -> dict[str, str]:
    layers = [_layer(node) for node in trained.graph.nodes if not node.traits.is_affine]
    of_first = " of the first row" * (len(rows) > 1)
    lines = {
        "model": trained.name.removeprefix("The "),
        "layers": _listed(layers, " → ") or "linear",
        "rows": f"{len(rows):,}",
        f"inputs{of_first}": _listed(_inputs(trained, rows[0])),
        f"outputs{of_first}": _listed([_described(variable) for variable in outputs[0]]),
    }
    return lines | ({"classes": _listed(list(map(str, trained.export.classes)))} if trained.export.classes else {})


def _layer(node: Node) -> str:
    return f"{node.tree_count:,} trees" if isinstance(node, Trees) else f"{node.size:,} {kind_of(node)}"


def _inputs(trained: TrainedModel, row: FlatRow) -> list[str]:
    texts = [
        "missing" if i in row.missing else _described(entry) for i, entry in enumerate(row.entries[: trained.width])
    ]
    for category, places in trained.one_hot_places():
        pairs = zip(category.labels, (row.entries[place] for place in places.tolist()), strict=True)
        texts[category.column] = _listed(
            [str(label) for label, entry in pairs if type(entry) is not float or entry], " or "
        )
    names = trained.column_names
    return [f"{name}: {text}" for name, text in zip(names, texts, strict=True)] if names else texts


def _described(entry: Any) -> str:
    if isinstance(entry, Real):
        return f"{entry:.6g}"
    text = described(entry)
    if len(text) > 60 or text.endswith("(...)"):
        text = f"a sum of {len(variables_in([entry]))} Vars"
    known = None if entry.is_expression_type() else entry(exception=False)
    return f"{text} = {known:.6g}" if isinstance(known, Real) else text


def _listed(items: list[str], between: str = ", ") -> str:
    return between.join(items[:MOST_SHOWN]) + (f" and {len(items) - MOST_SHOWN:,} more" * (len(items) > MOST_SHOWN))

"""The ContinuousSets that a Predictor's rows range over. Discretising one adds points that need rows too."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from emlopt.modeling.expressions import nodes_in
from emlopt.modeling.predictor.declaration import Declaration


def open_sets(predictor: Any, declaration: Declaration, by_rule: bool) -> list[Any]:
    """Those that are not discretised yet. A Predictor in a Block over a set gets a twin at each new point instead."""
    if not declaration.many:
        return []
    sets: dict[int, Any] = {}
    points: dict[int, set[Any]] = defaultdict(set)
    factors: dict[int, list[tuple[Any, int]]] = {}
    for node in nodes_in(declaration.pyomo_parts()):
        for time, point in _points_of(node, factors) if node.is_component_type() else ():
            sets[id(time)] = time
            points[id(time)].add(point)
    # Rows that are all at one point, such as the end, range over nothing. With two points that cannot be told.
    ranged = {key: time for key, time in sets.items() if by_rule or len(points[key]) >= min(2, len(time) - 1)}
    block = predictor.parent_block()
    while by_rule and block is not None:
        kinds = [kind for kind in block.collect_ctypes(descend_into=False) if kind.__name__ == "ContinuousSet"]
        ranged |= {
            id(component): component
            for kind in kinds
            for component in block.component_map(kind).values()
            if _is_open(component)
        }
        block = block.parent_block()
    enclosing = {id(time) for time, _ in _points_of(predictor, factors)}
    return [time for key, time in ranged.items() if key not in enclosing]


def _is_open(factor: Any) -> bool:
    return hasattr(factor, "get_discretization_info") and "scheme" not in factor.get_discretization_info()


def _points_of(member: Any, factors: dict[int, list[tuple[Any, int]]]) -> Iterator[tuple[Any, Any]]:
    """Each open set that indexes a member of a component, or a block around it, with the member's point."""
    while member is not None and (component := member.parent_component()) is not None:
        if id(component) not in factors:
            factors[id(component)] = list(_open_factors(component))
        for time, position in factors[id(component)]:
            index = member.index()
            yield time, index[position] if type(index) is tuple else index
        member = component.parent_block()


def _open_factors(component: Any) -> Iterator[tuple[Any, int]]:
    position = 0
    for factor in component.index_set().subsets() if component.is_indexed() else ():
        if _is_open(factor):
            yield factor, position
        position += factor.dimen if type(factor.dimen) is int else 1

"""`emlopt.solve_many`: one model for each store or scenario, in parallel."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from joblib import Parallel, ParallelBackendBase, delayed, parallel_config

from emlopt.importers.source import brief
from emlopt.modeling.reader.host import active_predictors
from emlopt.modeling.solving import solve
from emlopt.pickling import outcome
from emlopt.result import Result
from emlopt.solvers.errors import EmloptError, InputError
from emlopt.solvers.options import require_count, require_extra
from emlopt.solvers.progress import show_count
from emlopt.tools.copies import Values, outside_variables, variables_of


@outcome()
@dataclass(frozen=True)
class Solved:
    """How one model ended: with a `result`, or else with an `error`. `values` has its Vars by name."""

    result: Result | None = None
    values: dict[str, float | None] = field(default_factory=dict, repr=False)
    error: str | None = None


@dataclass(frozen=True)
class _Shipped:
    """A model on its way to a worker, with what a pickle of the model alone would lose."""

    model: Any
    # Pyomo refers only weakly to the model around a block.
    root: Any = None
    # Each Predictor with its import, which the worker need not repeat.
    imports: tuple[tuple[Any, Any], ...] = ()

    def opened(self) -> Any:
        for predictor, trained in self.imports:
            predictor.declaration.trained = trained
        return self.model


@dataclass(frozen=True)
class _Reply:
    """With the values of the model's own Vars in their order, and then those of the Vars outside it."""

    solved: Solved
    inside: Sequence[float | None] = ()
    outside: Sequence[float | None] = ()


def solve_many(
    items: Iterable[Any],
    build: Callable[[Any], Any] | None = None,
    *,
    workers: int | None = None,
    client: Any = None,
    progress: Callable[[int, int], None] = show_count,
    **options: Any,
) -> list[Solved]:
    """Solve each item, and return the outcomes in the items' order. A failure, even a crash, costs only its own.

    Args:
        items: Pyomo models, which get their values loaded; or with `build`, anything that describes one.
        build: Makes the model of an item, on the worker.
        workers: How many local processes; by default one a core. With 1, the items run in this process.
        client: A `dask.distributed.Client`, to run on its cluster instead.
        progress: Told how many are done, and of how many. By default it draws a line on a terminal.
        options: For each `solve`. `threads` is 1 unless it is given.
    """
    items, options = list(items), {"threads": 1, **options}
    for name in options.keys() - inspect.signature(solve).parameters.keys():
        raise InputError(f"solve_many is given {name}=, which `solve` does not take. Leave it out.")
    if workers is not None:
        require_count("workers", workers)
    if client is not None:
        require_extra("A client", "distributed", "dask")
    if client is not None and not hasattr(client, "scheduler_info"):
        raise InputError(f"client is {client!r}. Give a dask.distributed.Client, or None for local processes.")
    replies: dict[int, _Reply] = {}
    with parallel_config("loky" if client is None else _Cluster(client)), suppress(KeyboardInterrupt):
        sent = items if build else [_shipped(item) for item in items]
        for index, reply in _run(dict(enumerate(sent)), build, options, workers or -1):
            replies[index] = reply
            progress(len(replies), len(items))
    # A Var that several items share ends as it would after solving one after another.
    for index in sorted(replies) if build is None else ():
        _load(items[index], replies[index])
    interrupted = _Reply(Solved(error="It was interrupted."))
    return [replies.get(index, interrupted).solved for index in range(len(items))]


def _shipped(model: Any) -> _Shipped:
    try:
        imports = tuple((predictor, predictor.declaration.trained) for predictor in active_predictors(model))
    except EmloptError:
        # The worker meets the same error, and reports it as this item's.
        return _Shipped(model)
    return _Shipped(model, model.model(), imports)


def _load(model: Any, reply: _Reply) -> None:
    if reply.solved.result and reply.solved.result.objective is not None:
        outside = outside_variables(model) if reply.outside else []
        Values(variables_of(model) + outside, [*reply.inside, *reply.outside], model).load()
        _name_outside(reply, outside)


def _name_outside(reply: _Reply, variables: list[Any]) -> None:
    for variable, number in zip(variables, reply.outside, strict=True):
        reply.solved.values.setdefault(variable.name, number)


class _Cluster(ParallelBackendBase):  # type: ignore[misc]
    """joblib's own Dask back-end waits for ever on a task that Dask gave up, such as one that kills its workers."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        self._running: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int) -> int:
        # The cluster shares out the tasks. With 1, joblib would run them in this process.
        return 2

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        self._running.add(future := self._client.submit(func, pure=False))
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        self._running.discard(future)
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        running, self._running = list(self._running), set()
        self._client.cancel(running)


def _run(
    items: dict[int, Any], build: Callable[[Any], Any] | None, options: dict[str, Any], jobs: int
) -> Iterator[tuple[int, _Reply]]:
    """If the pool breaks, the unfinished items run again in two halves, until the one to blame is alone."""
    waiting = dict(items)
    try:
        parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1, pre_dispatch="all", max_nbytes=None)
        for index, reply in parallel(delayed(_solve_one)(*pair, build, options) for pair in items.items()):
            del waiting[index]
            yield index, reply
    except Exception as error:
        if len(items) == 1:
            yield from ((index, _Reply(Solved(error=brief(error)))) for index in waiting)
            return
        pairs = list(waiting.items())
        for half in filter(None, (pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :])):
            yield from _run(dict(half), build, options, jobs)


def _solve_one(
    index: int, item: Any, build: Callable[[Any], Any] | None, options: dict[str, Any]
) -> tuple[int, _Reply]:
    try:
        model = build(item) if build else item.opened()
        result = solve(model, **options)
    except Exception as error:
        return index, _Reply(Solved(error=brief(error)))
    if result.objective is None:
        return index, _Reply(Solved(result))
    inside, outside = variables_of(model), outside_variables(model)
    solved = Solved(result, {variable.name: variable.value for variable in inside})
    reply = _Reply(solved, [variable.value for variable in inside], [variable.value for variable in outside])
    # Another model may not outlive the journey, and its Vars' names go with it. The caller still has them.
    if build:
        _name_outside(reply, outside)
    return index, reply

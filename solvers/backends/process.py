"""A solver in a process of its own, which can be ended at any moment.

On a large program, presolve and the root can go for many seconds without a look at the clock. A thread that is left
behind there would hold a core, and keep the script from ending.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from io import TextIOBase
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeAlias

from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Outcome, Settings
from emlopt.solvers.backends.base import NO_SOLUTION, search_outcome
from emlopt.solvers.backends.watch import Watch
from emlopt.solvers.clock import Pace, WorkClock, paced
from emlopt.solvers.errors import EmloptError, SolverError
from emlopt.solvers.program.program import Program

# Solves a program, and tells its last argument of each better solution.
Run: TypeAlias = Callable[[Program, Settings, Watch, Callable[[Floats], None]], Outcome]

_POLL_SECONDS = 0.02


def run_in_process(run: Run, program: Program, settings: Settings, watch: Watch) -> Outcome:
    """The process sends each solution and bound as it finds them, so that ending it loses nothing."""
    home = str(Path(__file__).parents[3])
    code = f"import sys; sys.path[:0] = {[*sys.path, home]!r}; from {__name__} import serve; serve()"
    pipe, messages = subprocess.PIPE, SimpleQueue[tuple[str, Any]]()
    # In a session of its own, Ctrl-C does not reach it.
    process = subprocess.Popen([sys.executable, "-P", "-c", code], stdin=pipe, stdout=pipe, start_new_session=True)
    job = run, program, replace(settings, should_stop=bool, on_progress=None)
    courier = threading.Thread(target=_exchange, args=(process, job, messages), daemon=True)
    try:
        courier.start()
        return _follow(process, messages, watch)
    finally:
        process.kill()
        courier.join()


def _exchange(process: "subprocess.Popen[bytes]", job: object, messages: SimpleQueue[tuple[str, Any]]) -> None:
    assert process.stdin and process.stdout
    with suppress(OSError, EOFError, pickle.UnpicklingError), process:
        _send(process.stdin, job)
        while True:
            messages.put(pickle.load(process.stdout))
    messages.put(("error", SolverError("The solver's process ended early, as it does if memory runs out. Free some.")))


def _follow(process: "subprocess.Popen[bytes]", messages: SimpleQueue[tuple[str, Any]], watch: Watch) -> Outcome:
    latest = NO_SOLUTION
    while watch.seconds_left > 0 and not watch.must_stop:
        try:
            kind, content = messages.get(timeout=_POLL_SECONDS)
        except Empty:
            continue
        if kind == "error":
            raise content
        if kind == "done":
            watch.nodes += content.nodes
            return replace(content, nodes=0)  # type: ignore[no-any-return]
        if kind == "work":
            watch.pace(content)
            assert process.stdin
            # The process waits for this byte. If it has ended, the next message says so.
            with suppress(OSError, ValueError):
                os.write(process.stdin.fileno(), b".")
        elif kind == "log":
            sys.stderr.write(content)
        elif kind == "solution":
            latest = search_outcome(content, latest.bound, proven=False)
        else:
            latest = search_outcome(latest.x, content[1], proven=False)
            watch.report(content.copy)
    return latest


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


class _Log(TextIOBase):
    def __init__(self, tell: Callable[[str, Any], None]) -> None:
        self._tell = tell

    def write(self, text: str) -> int:
        self._tell("log", text)
        return len(text)


def serve() -> None:
    """The other end. It exits when its input closes, so that it cannot outlive the script."""
    # A solver prints to the standard output now and then, which must not get among the messages.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    run, program, settings = pickle.load(sys.stdin.buffer)

    may_go_on, work = threading.Semaphore(0), WorkClock(is_counted=True)

    told = 0.0

    def wait_for_turn() -> None:
        nonlocal told
        if work.now() >= told + _POLL_SECONDS:
            tell("work", work.now() - told)
            told = work.now()
            may_go_on.acquire()

    def exit_with_parent() -> None:
        while os.read(0, 1):
            may_go_on.release()
        os._exit(0)

    def tell(kind: str, content: Any) -> None:
        _send(channel, (kind, content))

    threading.Thread(target=exit_with_parent, daemon=True).start()
    with paced(Pace(work, wait_for_turn)):
        watch = Watch(replace(settings, on_progress=lambda *figures: tell("progress", list(figures))))
    try:
        with redirect_stderr(_Log(tell)):
            outcome = run(program, settings, watch, lambda x: tell("solution", x))
        tell("done", replace(outcome, nodes=watch.nodes))
    except EmloptError as error:
        tell("error", error)

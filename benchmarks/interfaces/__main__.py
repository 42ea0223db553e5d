"""Prints the table."""

import argparse
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

from benchmarks.interfaces import commands, core, ready_made  # noqa: F401
from benchmarks.interfaces.case import CASES, measure, run_command
from emlopt.methods.jit_cache.warm_up import compile_now

STARTS = {
    "import emlopt": ["-c", "import emlopt"],
    "from emlopt import solve": ["-c", "from emlopt import solve"],
    "compile_now": ["-c", "import emlopt; emlopt.compile_now()"],
    "emlopt --help": ["-c", "from emlopt.models.cli import entry_point; entry_point()", "--help"],
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of the functions to time")
    parser.add_argument("--seed", type=int, default=100, help="seeds below 100 are for tuning")
    options = parser.parse_args()
    compile_now()
    for name, arguments in STARTS.items():
        print(f"`{name}`: {sorted(run_command([sys.executable, *arguments])[0] for _ in range(5))[2]:.2f} s")
    print("\n| Call | Small input | Small (s) | Ten times (s) | Ratio | Memory (MB) |\n" + "| --- " * 6 + "|")
    with TemporaryDirectory() as folder, chdir(folder):
        for own in CASES:
            if options.only and not any(part in name for part in options.only for name in own.functions):
                continue
            # The first call loads modules and compiled loops.
            measure(own, own.size, options.seed + 1)
            (small, _), (large, memory) = (measure(own, own.size * factor, options.seed) for factor in (1, 10))
            names = ", ".join(f"`{name}`" for name in own.functions)
            cells = f"{own.size:,} {own.what} | {small:.3f} | {large:.3f} | {large / small:.1f} | {memory:.0f}"
            print(f"| {names} | {cells} |", flush=True)


main()

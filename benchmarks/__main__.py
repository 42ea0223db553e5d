"""Time emlopt and its peers from trained model to proven optimum, and print Markdown tables.

The exit code is 1 if a tool fails, a solution is untrue of the trained model, or it beats a proven bound.
"""

import argparse
import json
import os
import platform
import sys
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.audit import disagreements
from benchmarks.families import CASES, FAMILIES
from benchmarks.instance import VARIANTS
from benchmarks.report import markdown, time_taken
from benchmarks.runner import run
from benchmarks.tools import GAP, SUBJECT, TOOLS, Budget

PACKAGES = {"emlopt", "highspy", "numpy", "omlt", "pyomo", "pyscipopt", "scikit-learn"}


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    budget = Budget(options.limit, options.threads)
    names = dict.fromkeys(name for chosen in options.names for name in FAMILIES.get(chosen, [chosen]))
    records = []
    for name in names:
        for tool in (SUBJECT, CASES[name].baseline):
            if tool in options.tools:
                records.append(run(name, options.set, tool, budget, options.reuse))
                print(f"{name}, {tool}: {time_taken(records[-1], budget.seconds)}", file=sys.stderr)
    setup = {
        "set": options.set,
        "gap": GAP,
        "limit": budget.seconds,
        "threads": budget.threads,
        "machine": f"{platform.system()} {platform.machine()} with {os.cpu_count()} cores",
        "python": platform.python_version(),
        **dict(sorted((d.name.lower(), d.version) for d in distributions() if d.name.lower() in PACKAGES)),
    }
    print(", ".join(f"{key} {value}" for key, value in setup.items()), end="\n\n")
    print(markdown(records, budget.seconds))
    if options.json:
        results = {"setup": setup, "records": [asdict(record) for record in records]}
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    return int(any(disagreements(records)))


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    known = [*FAMILIES, *CASES]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=list(FAMILIES), help=f"families or instances: {', '.join(known)}")
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS), help="run only these")
    add("--set", choices=VARIANTS, default="report", help="tuning has other seeds and sizes a tenth smaller")
    add("--limit", type=float, default=Budget.seconds, help="seconds for each run (default %(default)s)")
    add("--threads", type=int, default=Budget.threads, help="for every tool (default %(default)s)")
    add(
        "--reuse",
        action="store_true",
        help="take the peers' records from benchmarks/.cache where it has them",
    )
    add("--json", type=Path, metavar="FILE", help="also write the records to this file")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"{unknown[0]} is no family or instance. Choose from {', '.join(known)}.")
    if not (0 < options.limit <= 86400 and options.threads >= 1):
        parser.error("--limit must be above 0 and at most a day, and --threads at least 1.")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"The folder of {options.json} does not exist.")
    return options


if __name__ == "__main__":
    sys.exit(main())

"""Time emlopt and its peers from trained model to proven optimum, and print Markdown tables.

The exit code is 1 if a solution of emlopt is untrue of the trained model, a true solution beats a bound of emlopt, or
a tool that a target refers to fails. A peer's untrue solution is only reported.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.families import CASES, FAMILIES
from benchmarks.harness.audit import disagreements
from benchmarks.harness.instance import VARIANTS, Case
from benchmarks.harness.report import markdown, time_taken
from benchmarks.harness.results import Results
from benchmarks.harness.runner import run
from benchmarks.tools import GUROBI_ML, OURS, SCIP_ML, SUBJECT, TOOLS, Budget


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    _check(parser, options)
    if options.from_json:
        results = _read(parser, options.from_json)
    else:
        results = Results.start(options.set, options.threads)
        if options.resume and options.json.exists():
            earlier = _read(parser, options.json)
            if changed := [key for key, value in results.setup.items() if earlier.setup.get(key) != value]:
                parser.error(f"{options.json} was run with another {changed[0]}. Match it, or give a new file.")
            results = earlier
        _measure(results, options)
    records = list(results.records.values())
    print(", ".join(f"{key} {value}" for key, value in results.setup.items()), end="\n\n")
    print(markdown(records))
    if options.plot:
        from benchmarks.harness.plot import plot

        plot(records, options.plot)
    return int(any(finding.fails for finding in disagreements(records)))


def _measure(results: Results, options: argparse.Namespace) -> None:
    from emlopt.methods.jit_cache.warm_up import compile_now

    # As on any machine after its first solve. Each run's process still loads the compiled code in its first call.
    compile_now()
    for name in dict.fromkeys(name for chosen in options.names for name in FAMILIES.get(chosen, [chosen])):
        case = CASES[name]
        tools = (*OURS, case.baseline, GUROBI_ML, SCIP_ML) if case.baseline else (SUBJECT,)
        for tool in (tool for tool in tools if tool in options.tools):
            limit = options.limit or case.limit
            budget = Budget(min(limit, options.scip_ml_limit) if tool == SCIP_ML else limit, options.threads)
            record = run(name, options.set, tool, budget, options.reuse, results.records.get((name, tool)))
            results.add(record)
            if options.json:
                results.write(options.json)
            print(f"{name}, {tool}: {time_taken(record)}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=list(FAMILIES), help=f"families or instances: {', '.join([*FAMILIES, *CASES])}")
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS), help="run only these")
    add("--set", choices=VARIANTS, default="report", help="tuning has other seeds and sizes a tenth smaller")
    add("--limit", type=float, help=f"seconds for each run (default: the instance's own, usually {Case.limit:g})")
    add("--scip-ml-limit", type=float, default=10.0, help="PySCIPOpt-ML gets at most this (default %(default)s)")
    add("--threads", type=int, default=Budget.threads, help="for every tool (default %(default)s)")
    add("--reuse", action="store_true", help="take the peers' records from benchmarks/.cache where it has them")
    add("--json", type=Path, metavar="FILE", help="write each record to this file as it arrives")
    add("--resume", action="store_true", help="keep the records in the --json file, and run what it lacks")
    add("--from-json", type=Path, metavar="FILE", help="report the records in this file, and run nothing")
    add("--plot", type=Path, metavar="FILE", help="draw the times to a .png, .svg or .pdf file")
    return parser


def _check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    known = [*FAMILIES, *CASES]
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"{unknown[0]} is no family or instance. Choose from {', '.join(known)}.")
    limits = [limit for limit in (options.limit, options.scip_ml_limit) if limit is not None]
    if not (all(0 < limit <= 86400 for limit in limits) and options.threads >= 1):
        parser.error("A limit must be above 0 and at most a day, and --threads at least 1.")
    if options.resume and not options.json:
        parser.error("--resume needs --json FILE, the file to continue.")
    if options.plot and options.plot.suffix not in (".png", ".svg", ".pdf"):
        parser.error(f"{options.plot} must end in .png, .svg or .pdf.")
    for path in (options.json, options.plot):
        if path and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"{path} must name a file in a folder that exists.")


def _read(parser: argparse.ArgumentParser, path: Path) -> Results:
    try:
        results = Results.read(path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{path} cannot be read ({error}). Give a file that --json wrote.")
    if unknown := [key for key in results.records if key[0] not in CASES or key[1] not in TOOLS]:
        parser.error(f"{path} has a record of {' by '.join(unknown[0])}, which this benchmark does not have.")
    return results


if __name__ == "__main__":
    sys.exit(main())

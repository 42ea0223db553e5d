"""Examine a run of seeded random problems, and print each false claim and each error."""

import argparse
import logging
import warnings
from collections import Counter

import emlopt
from benchmarks.random_problems import draw_problem, examine


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.random_problems", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="the number of seeds")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each claim and each witness")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("pyomo").setLevel(logging.ERROR)
    emlopt.compile_now()
    statuses: Counter[str] = Counter()
    failed = []
    for seed in range(options.first, options.first + options.count):
        problem = draw_problem(seed)
        report = examine(problem, seed)
        statuses.update(claim.status for claim in report.claims.values())
        if report.findings:
            failed.append(seed)
        if report.findings or options.verbose:
            lines = [f"seed {seed}: {', '.join(sorted(problem.features))}"]
            if options.verbose:
                lines += [f"{route}: {claim}" for route, claim in report.claims.items()]
                lines += [f"witness from {source}: {cost:.12g}" for source, cost in report.witnesses.items()]
            print(*lines, *report.findings, sep="\n  ", flush=True)
    print(f"Claims: {', '.join(f'{count} {status}' for status, count in statuses.most_common())}.")
    print(f"{len(failed)} of {options.count} problems have findings", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    raise SystemExit(main())

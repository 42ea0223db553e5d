"""Let OMLT on HiGHS choose the radius of an instance of many-inputs. emlopt does not run."""

import argparse
import time

from benchmarks.families import FAMILIES
from benchmarks.families.many_inputs import GROWTH, PEER_SECONDS, Boxed
from benchmarks.harness.instance import VARIANTS, Variant
from benchmarks.tools import Budget, Solve, load_tool

MOST_STEPS = 25


def calibrate(boxed: Boxed, variant: Variant, peer: Solve) -> float | None:
    """The first radius of the sequence that the peer does not prove within its time."""
    for step in range(MOST_STEPS):
        radius = float(f"{boxed.first * GROWTH**step:.3g}")
        instance = boxed.make(radius, variant)
        started = time.perf_counter()
        claim = peer(instance.trained, instance.make_host(), Budget(PEER_SECONDS))
        seconds = time.perf_counter() - started
        print(f"radius {radius}: {seconds:.1f} s, objective {claim.objective}", flush=True)
        if not claim.proven or seconds >= PEER_SECONDS:
            return radius
    return None


def main() -> None:
    cases = FAMILIES["many-inputs"]
    parser = argparse.ArgumentParser("python -m benchmarks.calibrate", description=__doc__)
    parser.add_argument("name", choices=cases)
    parser.add_argument("--set", choices=VARIANTS, default="report")
    options = parser.parse_args()
    radius = calibrate(cases[options.name].make, VARIANTS[options.set], load_tool("omlt-highs"))
    if radius is None:
        parser.exit(1, f"OMLT proves every radius within {PEER_SECONDS:g} s. Make the network larger.\n")
    print(f"Write {options.set}={radius} for {options.name} in benchmarks/families/many_inputs.py.")


if __name__ == "__main__":
    main()

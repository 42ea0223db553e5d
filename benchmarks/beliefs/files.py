"""The published POMDP files, from the folder EMLOPT_DATA."""

import argparse
import resource

from benchmarks.data import data_folder
from benchmarks.intervals import mean_and_interval
from emlopt.solvers import pomdp

SECONDS = {
    **{
        "Tiger.pomdp": 3,
        "tiger.spudd": 3,
        "Hallway.pomdp": 3,
        "TagAvoid.pomdp": 3,
        "coffee3po.spudd": 5,
        "cppo3.spudd": 5,
    },
    **{"cycle7.spudd": 10, "RockSample_7_8.spudd": 10, "cycle16.spudd": 30, "cycle25.spudd": 60},
}


def repair_rules(policy: pomdp.Policy) -> dict[str, object]:
    """The greedy rule reboots the machine that is most likely down, if that is likely enough."""
    model = policy.space.model
    idle = next(name for name in model.actions if not name.startswith(("reboot", "ping")))

    def greedy(belief: pomdp.Belief, level: float) -> str:
        down, machine = max((policy.space.marginal(belief, name)[0], name) for name in model.variables)
        return f"reboot_{machine}" if down > level else idle

    return {
        "nothing": lambda _: idle,
        **{f"greedy past {level}": lambda belief, level=level: greedy(belief, level) for level in (0.5, 0.9)},
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.beliefs.files", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SECONDS))
    parser.add_argument("--seed", type=int, default=100, help="seeds below 100 are for tuning")
    parser.add_argument("--episodes", type=int, default=200)
    options = parser.parse_args()
    print("| File | States | Seconds | Bounds | Simulated | Gain over |\n" + "| --- " * 6 + "|")
    for name in options.names:
        model = pomdp.read_pomdp(data_folder("pomdp") / name)
        solution = pomdp.solve(model, SECONDS[name], seed=options.seed)
        policy, simulated, gains = solution.policy, "", ""
        if name.endswith(".spudd"):
            ours, others = (
                policy.simulate(options.episodes, options.seed),
                {"QMDP": policy.qmdp, **(repair_rules(policy) if "25" in name else {})},
            )
            gains = "; ".join(
                f"{own} {mean_and_interval(ours - policy.simulate(options.episodes, options.seed, rule))}"
                for own, rule in others.items()
            )
            simulated = mean_and_interval(ours)
        bounds = (
            "approximate"
            if solution.lower_bound is None
            else f"{solution.lower_bound:.4f} to {solution.upper_bound:.4f}"
        )
        print(f"| {name} | {model.states:,} | {solution.seconds:.1f} | {bounds} | {simulated} | {gains} |", flush=True)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()

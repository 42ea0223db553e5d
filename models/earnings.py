"""What policies earn on the same simulated episodes, and how sure each mean is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from emlopt.solvers.arrays import Floats
from emlopt.text import aligned


def interval(values: ArrayLike) -> tuple[float, float]:
    """The 95 % confidence interval of the mean. That of one value is the value."""
    sample = np.asarray(values, dtype=float)
    reach = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample)) if len(sample) > 1 else 0.0
    return float(sample.mean() - reach), float(sample.mean() + reach)


@dataclass(frozen=True, eq=False)
class Earnings:
    """A comparison of policies.

    Attributes:
        what: "revenue" or "profit".
        samples: By policy, what it earned in each episode.
        baseline: The policy that the others are compared with.
        bound: No policy can expect more, if that is known.
    """

    what: str
    samples: dict[str, Floats]
    baseline: str
    bound: float | None = None

    def gain(self, name: str, over: str | None = None) -> tuple[float, float]:
        """The 95 % interval of a policy's paired gain over another, by default the baseline."""
        return interval(self.samples[name] - self.samples[over or self.baseline])

    def to_dict(self) -> dict[str, Any]:
        policies = {
            name: {f"mean_{self.what}": float(own.mean()), "interval": interval(own), "gain": self.gain(name)}
            | ({"share_of_bound": float(own.mean()) / self.bound} if self.bound else {})
            for name, own in self.samples.items()
        }
        return {"baseline": self.baseline, "policies": policies}

    def table(self, notes: Mapping[str, str] | None = None) -> str:
        means = {name: float(own.mean()) for name, own in self.samples.items()}
        form = ",.0f" if max(map(abs, means.values())) >= 1e4 else ",.2f"

        def span(ends: tuple[float, float], sign: str = "") -> str:
            return " to ".join(format(end, sign + form) for end in ends)

        columns = {
            "policy": list(means),
            self.what: [format(mean, form) for mean in means.values()],
            "95 % interval": [span(interval(own)) for own in self.samples.values()],
            "of the bound": [f"{mean / self.bound:.1%}" if self.bound else "" for mean in means.values()],
            f"gain over {self.baseline}": [span(self.gain(name), "+") * (name != self.baseline) for name in means],
        }
        shown = [[title, *cells] for title, cells in columns.items() if any(cells)]
        return aligned(
            list(zip(*shown, ["", *((notes or {}).get(name, "") for name in means)], strict=True)), notes=True
        )

"""The families of instances. A family is one function that returns its cases by name."""

from benchmarks.families.chain import chain
from benchmarks.families.coupled import coupled
from benchmarks.families.many_inputs import many_inputs
from benchmarks.families.pricing import catalogue, price_x_sales
from benchmarks.families.single_row import few_inputs, trees
from benchmarks.harness.instance import VARIANTS, Instance

FAMILIES = {
    "few-inputs": few_inputs(),
    "many-inputs": many_inputs(),
    "trees": trees(),
    "catalogue": catalogue(),
    "coupled": coupled(),
    "chain": chain(),
    "price-x-sales": price_x_sales(),
}
# The least geometric mean of the speed-up over each family's baseline.
TARGETS = {
    "few-inputs": 200,
    "many-inputs": 10,
    "trees": 30,
    "catalogue": 100,
    "coupled": 50,
    "chain": 10,
    "price-x-sales": 20,
}
CASES = {name: case for cases in FAMILIES.values() for name, case in cases.items()}


def build(name: str, variant: str = "report") -> Instance:
    """Train the instance of that name, from the "report" or the "tuning" set."""
    return CASES[name].make(VARIANTS[variant])

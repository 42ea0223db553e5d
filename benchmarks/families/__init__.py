"""The families of instances. A family is one function that returns its cases by name."""

from benchmarks.families.many_inputs import many_inputs
from benchmarks.families.pricing import catalogue, price_x_sales
from benchmarks.instance import VARIANTS, Instance

FAMILIES = {"catalogue": catalogue(), "many-inputs": many_inputs(), "price-x-sales": price_x_sales()}
CASES = {name: case for cases in FAMILIES.values() for name, case in cases.items()}


def build(name: str, variant: str = "report") -> Instance:
    """Train the instance of that name, from the "report" or the "tuning" set."""
    return CASES[name].make(VARIANTS[variant])

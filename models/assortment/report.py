"""An assortment, and a comparison of methods, as text and for JSON."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from emlopt.models.tables.messages import rows_with
from emlopt.text import aligned

if TYPE_CHECKING:
    from emlopt.models.assortment.methods import Comparison
    from emlopt.models.assortment.plan import AssortmentPlan

MOST_IDS_SHOWN = 30


def plan_text(plan: "AssortmentPlan") -> str:
    offer, ids, assurance, prices = plan.offer, plan.offered, plan.assurance, _prices(plan)
    lines = {
        "status": offer.status,
        "revenue": f"{offer.revenue:,.2f}{' predicted' if assurance else ''} (bound {offer.bound:,.2f})",
        "satisfaction": f"{offer.satisfaction:.4g}" if ids else "none, as no item both earns and fits the limits",
    }
    if plan.learned and assurance:
        confidence = f"{plan.learned.calibration.confidence:.0%} confidence"
        lines["revenue"] += f", and {assurance.revenue:,.2f} expected"
        lines["satisfaction"] = (
            f"{assurance.expected:.4g} expected, and at least {assurance.least:.4g} with {confidence}"
        )
    if plan.features:
        lines["learned from"] = ", ".join(plan.features)
    for table, reasons in plan.left_out.items():
        lines[f"left out of the {table}"] = "; ".join(rows_with(*reason) for reason in reasons.items())
    if truth := plan.truth:
        lines["data"] = f"generated, with {len(plan.ids)} new items"
        lines["in truth"] = (
            f"satisfaction {truth.satisfaction:.4f}, revenue {truth.revenue:,.2f}, {truth.regret:.2%} below the best"
        )
    shown = [f"{name} at {prices[name]:.4g}" if prices else name for name in ids[:MOST_IDS_SHOWN]]
    rest = ", ... (the CSV and the JSON have them all)" if len(shown) < len(ids) else ""
    lines["offer"] = f"{len(ids)} of {len(plan.ids)} items: {', '.join(shown)}{rest}"
    return aligned(list(lines.items()), left=2)


def _prices(plan: "AssortmentPlan") -> dict[str, float]:
    return {} if plan.prices is None else dict(zip(plan.offered, plan.prices[plan.offer.chosen].tolist(), strict=True))


def plan_data(plan: "AssortmentPlan") -> dict[str, Any]:
    offer, bound = plan.offer, plan.offer.bound if math.isfinite(plan.offer.bound) else None
    data: dict[str, Any] = {"status": offer.status, "revenue": offer.revenue, "bound": bound}
    data["satisfaction"] = offer.satisfaction
    if own := plan.assurance:
        data |= {"satisfaction": own.expected, "assured_satisfaction": own.least, "expected_revenue": own.revenue}
    if plan.prices is not None:
        data["prices"] = _prices(plan)
    if plan.truth:
        data["truth"] = asdict(plan.truth)
    if plan.left_out:
        data["left_out"] = plan.left_out
    return data | {"offer": plan.offered}


def comparison_text(comparison: "Comparison") -> str:
    last = {f"separate, after {len(comparison.bandit)} rounds of the bandit": own for own in comparison.bandit[-1:]}
    table = [
        [name, f"{own.regret:.2%}", f"{own.satisfaction:.4f}", str(own.items)]
        for name, own in (comparison.methods | last).items()
    ]
    return (
        f"A generated retailer, networks of {comparison.neurons} neurons, "
        f"and a threshold of {comparison.min_satisfaction:g}. In truth:\n\n"
    ) + aligned([["method", "regret", "satisfaction", "items"], *table])


def comparison_data(comparison: "Comparison") -> dict[str, Any]:
    methods = {name: asdict(own) for name, own in comparison.methods.items()}
    return {"neurons": comparison.neurons, "methods": methods, "bandit": [asdict(own) for own in comparison.bandit]}

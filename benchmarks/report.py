"""Records as Markdown tables."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import geometric_mean

from benchmarks.audit import disagreements
from benchmarks.families import FAMILIES
from benchmarks.record import Record
from benchmarks.tools import SUBJECT

SCALING = ("catalogue-500", "catalogue-5000")
FAMILY_OF = {name: family for family, cases in FAMILIES.items() for name in cases}


def speed_up(ours: Record, peer: Record, limit: float) -> float | None:
    """A peer's time-out counts as the limit, its failure not at all, and what emlopt leaves unproven as 1."""
    if peer.error:
        return None
    if not ours.proven:
        return 1.0
    return min(peer.seconds, limit) / ours.seconds


def markdown(records: list[Record], limit: float) -> str:
    ours = {record.instance: record for record in records if record.tool == SUBJECT}
    rows, ratios = [], defaultdict(list)
    for record in records:
        ratio, at_least = None, ""
        if record.tool != SUBJECT and record.instance in ours:
            ratio = speed_up(ours[record.instance], record, limit)
            at_least = "≥ " if ours[record.instance].proven and not record.proven else ""
        if ratio is not None:
            ratios[FAMILY_OF[record.instance], record.tool].append(ratio)
        rows.append(_cells(record, limit, _number(ratio, at_least + "{:.1f}x")))
    heads = "Instance|Size|Tool|Time (s)|emlopt faster by|First call (s)|Objective|Gap|Peak (MB)"
    sections = [_table(heads, rows)]
    if ratios:
        means = [[*key, str(len(found)), f"{geometric_mean(found):.1f}x"] for key, found in ratios.items()]
        sections.append(_table("Family|Peer|Instances|Geometric mean", means))
    if all(name in ours and ours[name].proven for name in SCALING):
        small, large = (ours[name] for name in SCALING)
        sections.append(
            f"Scaling: {large.instance} takes {large.seconds / small.seconds:.1f} times as long as "
            f"{small.instance}, in {large.peak_megabytes:.0f} MB against {small.peak_megabytes:.0f} MB."
        )
    sections += [f"**WRONG: {problem}**" for problem in disagreements(records)]
    return "\n\n".join(sections)


def time_taken(record: Record, limit: float) -> str:
    if record.error:
        return "failed"
    if record.proven:
        text = f"{record.seconds:.3f}" if record.seconds < 1 else f"{record.seconds:.2f}"
    elif record.killed or record.seconds >= limit:
        text = f"{limit:g} ({'killed' if record.killed else 'time-out'})"
    else:
        text = f"{record.seconds:.2f} (unproven)"
    return text + (" (stored)" if record.stored else "")


def _cells(record: Record, limit: float, ratio: str) -> list[str]:
    return [
        record.instance,
        record.description,
        record.tool,
        time_taken(record, limit),
        ratio,
        _number(record.first_seconds, "{:.2f}"),
        _number(record.objective, "{:.7g}") or "none",
        _number(record.gap, "{:.3%}"),
        _number(record.peak_megabytes, "{:.0f}"),
    ]


def _number(value: float | None, template: str) -> str:
    return "" if value is None else template.format(value)


def _table(heads: str, rows: Iterable[list[str]]) -> str:
    head = heads.split("|")
    lines = [head, ["---"] * len(head), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)

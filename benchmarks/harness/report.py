"""Records as Markdown tables."""

from collections.abc import Iterable
from statistics import geometric_mean

from benchmarks.families import CASES, FAMILIES, TARGETS
from benchmarks.harness.audit import disagreements, untruths
from benchmarks.harness.record import Record
from benchmarks.tools import COLUMNS, GUROBI_ML, ON_GUROBI, OURS, SCIP_ML, SUBJECT

SCALING = ("catalogue-500", "catalogue-5000")
OVERALL_TARGET = 50
GUROBI_ML_TARGET = 2
HARD_SECONDS, HARD_TARGET = 5, 5
LEGEND = (
    "Times are in seconds. `> 60` is a time-out at that limit, and `†` a solution that is untrue of the trained model. "
    '"Too large" is past Gurobi\'s size-limited licence. OMLT runs on HiGHS, and on SCIP for price-x-sales.'
)

# The records of each instance, by column.
Grid = dict[str, dict[str, Record]]


def grid(records: list[Record]) -> Grid:
    rows = {name: {COLUMNS[found.tool]: found for found in records if found.instance == name} for name in CASES}
    return {name: row for name, row in rows.items() if row}


def speed_up(ours: Record, peer: Record) -> float:
    """A peer's time-out counts as its limit, and what emlopt leaves unproven as 1."""
    return peer.counted_seconds / ours.seconds if ours.proven else 1.0


def markdown(records: list[Record]) -> str:
    rows = grid(records)
    skipped = {record.instance: record.skipped for record in records if record.skipped}
    scip_limits = sorted({record.limit for record in records if record.tool == SCIP_ML})
    notes = [
        *(f"PySCIPOpt-ML has a limit of its own, {limit:g} s." for limit in scip_limits),
        *_checks(rows),
        *(f"Skipped {name}: {reason}." for name, reason in skipped.items()),
        *(f"**WRONG: {text}**" if fails else f"Finding: {text}." for text, fails in disagreements(records)),
    ]
    return "\n\n".join(filter(None, [_instances(rows), LEGEND, _means(rows), "\n".join(f"- {n}" for n in notes)]))


def time_taken(record: Record) -> str:
    if record.error or record.skipped or record.too_large:
        return "failed" if record.error else "skipped" if record.skipped else "too large"
    if record.proven:
        text = f"{record.seconds:.3f}" if record.seconds < 1 else f"{record.seconds:.2f}"
    elif record.timed_out:
        text = f"> {record.limit:g}"
    else:
        text = f"{record.seconds:.2f} (unproven)"
    return text + " †" * any(untruths(record)) + " (stored)" * record.stored


def _pairs(rows: Grid, tool: str, peer: str) -> dict[str, tuple[Record, Record]]:
    """A peer that failed, or could not run, gives no ratio."""
    return {name: (row[tool], row[peer]) for name, row in rows.items() if tool in row and peer in row and row[peer].ran}


def _instances(rows: Grid) -> str:
    columns = [column for column in dict.fromkeys(COLUMNS.values()) if any(column in row for row in rows.values())]
    against_omlt, lines = _pairs(rows, SUBJECT, "OMLT"), []
    for name, row in rows.items():
        ratio, ours = "", row.get(SUBJECT, Record(name, SUBJECT, 0.0))
        if pair := against_omlt.get(name):
            ratio = "≥ " * (ours.proven and not pair[1].proven) + f"{speed_up(*pair):.1f}x"
        times = [time_taken(row[column]) if column in row else "" for column in columns]
        details = [ours.method, _number(ours.first_seconds, "{:.2f}"), _number(ours.peak_megabytes, "{:.0f}")]
        lines.append([name, next(iter(row.values())).description, *times, ratio, *details])
    return table(["Instance", "Size", *columns, "Against OMLT", "Method", "First call", "Peak (MB)"], lines)


def _means(rows: Grid) -> str:
    groups = [(f"{family}, against OMLT", cases, "OMLT", TARGETS[family]) for family, cases in FAMILIES.items()]
    groups.append(("all, against OMLT", CASES, "OMLT", OVERALL_TARGET))
    groups.append((f"all that fit the licence, against {GUROBI_ML}", CASES, GUROBI_ML, GUROBI_ML_TARGET))
    lines = []
    for label, cases, peer, target in groups:
        if ratios := [speed_up(*pair) for name, pair in _pairs(rows, SUBJECT, peer).items() if name in cases]:
            mean = geometric_mean(ratios)
            lines.append([label, str(len(ratios)), f"{mean:.1f}x", f"{target}x", "yes" if mean >= target else "no"])
    return table(["Instances", "Count", "Geometric mean", "Target", "Met"], lines) if lines else ""


def _checks(rows: Grid) -> Iterable[str]:
    against_omlt = _pairs(rows, SUBJECT, "OMLT")
    if hard := {name: speed_up(*pair) for name, pair in against_omlt.items() if pair[1].counted_seconds > HARD_SECONDS}:
        below = ", ".join(f"{name} ({ratio:.1f}x)" for name, ratio in hard.items() if ratio < HARD_TARGET) or "none"
        yield (
            f"OMLT takes over {HARD_SECONDS} s on {len(hard)} of {len(against_omlt)} instances. "
            f"The least ratio there is {min(hard.values()):.1f}x. Below {HARD_TARGET}x: {below}."
        )
    if on_gurobi := _pairs(rows, ON_GUROBI, GUROBI_ML):
        # Where only the peer has a proof, emlopt's time is its whole limit, however early it stopped.
        lag = {
            name: (ours.seconds if ours.proven else ours.limit) - peer.counted_seconds
            for name, (ours, peer) in on_gurobi.items()
        }
        worst = max(lag, key=lag.__getitem__)
        yield f"The time of {ON_GUROBI} minus that of {GUROBI_ML} is at worst {lag[worst]:+.2f} s, on {worst}."
    if runs := [record for row in rows.values() for record in row.values() if record.tool in OURS and record.ran]:
        late = max(runs, key=lambda record: record.overrun)
        overrun = f"{late.overrun:.2f} s past {late.limit:g} s, by {late.tool} on {late.instance}"
        yield f"Worst overrun of the time limit: {overrun if late.overrun > 0 else 'none'}."
        large = max(runs, key=lambda record: record.peak_megabytes or 0)
        if large.peak_megabytes:
            yield f"Most memory: {large.peak_megabytes:.0f} MB, by {large.tool} on {large.instance}."
    small, large = (rows.get(name, {}).get(SUBJECT) for name in SCALING)
    if small and large and small.proven and large.proven:
        yield f"Scaling: {large.instance} takes {large.seconds / small.seconds:.1f} times as long as {small.instance}."


def _number(value: float | None, template: str) -> str:
    return "" if value is None else template.format(value)


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)

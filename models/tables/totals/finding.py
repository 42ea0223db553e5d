"""Which rows of a table are totals of others. A sum must match, and something must show that it is no accident."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from emlopt.models.tables.column import Column
from emlopt.models.tables.dialect import label_key
from emlopt.models.tables.totals.sums import Amounts, Chain, chains_of
from emlopt.models.tables.totals.words import mentions_total, says_total
from emlopt.solvers.arrays import Bools, Floats, Ints

# Evidence is counted in bits: 14 stand for a chance of about 1 in 16,000.
SURE, DOUBTFUL = 14.0, 8.0
# What a row earns for a word such as "total", for lacking a label or a date, and for each other sign.
WORD, NO_KEY, SIGN = 14.0, 10.0, 3.0
NEARLY_ALL = 0.9
# A total may also cover parts that the file lacks. It then exceeds their sum by up to this factor, and steadily so.
MOST_EXCESS, STEADY = 1.5, 0.1
# More sums than this add nothing to the evidence.
ENOUGH = 50


@dataclass(frozen=True, eq=False)
class Totals:
    """By row.

    Attributes:
        sure: Totals.
        doubtful: Sums of other rows that may be so by chance.
        unmatched: For rows that are called totals but sum nothing, the column that calls them so.
    """

    sure: Bools
    doubtful: Bools
    unmatched: dict[int, Column]


def find_totals(
    columns: Sequence[Column], amounts: Sequence[Column], labels: Sequence[Column], period: Column | None
) -> Totals:
    search = _Search(columns, labels, period)
    for column in amounts if search.size > 1 else ():
        own = Amounts(column.numbers.values)
        search.by_label(own)
        search.by_position(own, column)
        search.by_key(own)
        search.by_size(own)
        if search.sure.any():
            break
    return Totals(search.sure, search.doubtful & ~search.sure, search.unmatched())


def _joined(codes: Sequence[Ints], size: int) -> Ints:
    """One code for each combination."""
    joined = codes[0] if codes else np.zeros(size, dtype=np.int64)
    for own in codes[1:]:
        joined = np.unique(joined * (own.max(initial=0) + 1) + own, return_inverse=True)[1]
    return joined


def _label_codes(column: Column) -> Ints:
    first: dict[str, int] = {}
    same = [first.setdefault(label_key(cell), len(first)) for cell in column.distinct]
    return np.array(same, dtype=np.int64)[column.codes]


def _odd_cells(column: Column) -> list[str]:
    """The distinct cells that are not what the column holds. In a column of text that is all of them."""
    if column.kind == "text":
        return column.present
    reading = column.numbers if column.kind == "number" else column.dates
    return list({column.cells[row] for row in np.flatnonzero(np.isnan(reading.values)).tolist()})


class _Search:
    def __init__(self, columns: Sequence[Column], labels: Sequence[Column], period: Column | None) -> None:
        self.columns, self.period, self.size = columns, period, len(columns[0].cells)
        self.sure, self.doubtful, self.too_large = np.zeros((3, self.size), dtype=bool)
        self.keys = [*labels, *([period] if period else [])]
        self.words: dict[Column, Bools] = {}
        for column in columns:
            if column in self.keys or column is columns[0] or column.kind == "text":
                cells = column.present if column in self.keys else _odd_cells(column)
                # One search of them all spares one for each cell.
                if mentions_total("\n".join(cells)):
                    self.words[column] = column.among(list(filter(mentions_total, cells)))
        self.labels = [*labels, *(own for own in self.words if own not in self.keys and own.kind == "text")]
        self.gaps = {column: self._gaps(column) for column in self.keys}
        none = np.zeros(self.size, dtype=bool)
        self.worded = np.logical_or.reduce([none, *(rows for rows in self.words.values() if not rows.all())])
        # A product that has the word in its name comes back in each period.
        once = (rows & (np.bincount(column.codes)[column.codes] == 1) for column, rows in self.words.items())
        self.worded_once = np.logical_or.reduce([none, *once])
        self.keyless = np.logical_or.reduce([none, *self.gaps.values()])

    def _gaps(self, column: Column) -> Bools:
        """The rows that lack the label or date which most rows have."""
        gaps = column.among([""] if "" in column.distinct else [])
        if column is self.period:
            for reading in ("numbers", "dates") if column.kind == "number" else ("dates",):
                if (unread := np.isnan(getattr(column, reading).values)).mean() <= 0.6:
                    return np.asarray(unread)
        return gaps if gaps.sum() <= 0.6 * self.size else np.zeros_like(gaps)

    def by_label(self, amounts: Amounts) -> None:
        """A label whose amount is, in nearly every period, that of the other labels together."""
        if not (self.period and self.labels):
            return
        codes = [_label_codes(column) for column in self.labels]
        for position, column in enumerate(self.labels):
            within = _joined([self.period.codes, *codes[:position], *codes[position + 1 :]], self.size)
            self._labels_within(amounts, codes[position], within, self.words.get(column, np.zeros_like(self.sure)))
        if len(codes) > 1:
            self._labels_within(amounts, _joined(codes, self.size), self.period.codes, self.worded)

    def _labels_within(self, amounts: Amounts, label: Ints, group: Ints, worded: Bools) -> None:
        rows = np.flatnonzero(~self.sure & amounts.known & ~self.gaps[self.keys[-1]])
        if not len(rows):
            return
        width = int(label.max()) + 1
        pairs, pair = np.unique(group[rows] * width + label[rows], return_inverse=True)
        (groups, labels), own = np.divmod(pairs, width), np.bincount(pair, amounts.values[rows]).astype(float)
        has_word = np.bincount(label, worded, width) > 0
        # A label that speaks of a total is first set against those that do not, since they may be subtotals.
        for counted in [~has_word[labels]] * bool(has_word.any()) + [np.ones(len(own), dtype=bool)]:
            rest = np.bincount(groups, own * counted)[groups] - own * counted
            parts = np.bincount(groups, counted & (own != 0))[groups] - (counted & (own != 0))
            telling = parts >= 2
            equal = np.abs(own - rest) <= amounts.slack(parts, own) + 1e-4 * np.abs(own)
            above = (parts >= 3) & has_word[labels] & (own >= 0.98 * rest) & (own <= MOST_EXCESS * rest)
            periods = np.bincount(labels, telling | ~equal, width)
            matches = np.bincount(labels, telling & (equal | above), width)
            for found in np.flatnonzero((matches >= NEARLY_ALL * periods) & (matches >= 2)).tolist():
                exact, loose = (np.flatnonzero((labels == found) & telling & match) for match in (equal, above))
                if len(exact) >= NEARLY_ALL * periods[found]:
                    sums = exact[np.unique(own[exact], return_index=True)[1][:ENOUGH]]
                    bits = WORD * has_word[found] + sum(
                        max(amounts.surprise(own[at], own[(groups == groups[at]) & (labels != found) & counted]) - 1, 0)
                        for at in sums
                    )
                    self.sure |= (label == found) & (bits >= SURE)
                elif _tracks(own[loose], rest[loose]):
                    self.sure |= label == found

    def by_position(self, amounts: Amounts, column: Column) -> None:
        """Totals that stand above or below the rows that they sum."""
        marked = self.worded | self.keyless
        if len(rows := np.flatnonzero(~self.sure)) < 2:
            return
        chains = chains_of(amounts, rows, marked)
        scored = [(self._evidence(amounts, column, chain), chain) for chain in chains if chain.complete]
        bits, best = max(scored, key=lambda pair: pair[0], default=(0.0, None))
        if best and bits >= SURE:
            self.sure[best.totals] = True
            return
        if best and bits >= DOUBTFUL:
            self.doubtful[best.totals] = True
        # Where only some groups have a total, each must speak for itself.
        for chain in chains:
            for row, parts in zip(chain.totals, chain.parts, strict=True):
                if (self.keyless[row] or self.worded_once[row]) and len(parts) > 1:
                    bits = amounts.surprise(amounts.values[row], amounts.values[parts]) + self._marks(row, parts)
                    self.sure[row] |= bits >= SURE + DOUBTFUL
                    self.doubtful[row] |= bits >= SURE and self.worded[row]

    def _marks(self, row: int, parts: Ints) -> float:
        """What sets the row apart from those that it sums."""
        worded = any(rows[row] and not rows[parts].all() for rows in self.words.values())
        if len(parts) == 1 and not any(says_total(column.cells[row]) for column in self.words):
            return SIGN * (worded + bool(self.keyless[row]))
        return WORD * worded + NO_KEY * bool(self.keyless[row])

    def _evidence(self, amounts: Amounts, summed: Column, chain: Chain) -> float:
        marked = self.worded[chain.totals] | self.keyless[chain.totals]
        bits, seen = 0.0, set()
        for row, parts in islice(zip(chain.totals, chain.parts, strict=True), ENOUGH):
            bits += self._marks(row, parts)
            # A pattern that repeats, such as 1, 1, 2 in a till log, tells nothing new.
            if len(parts) > 1 and (total := amounts.values[row]) not in seen:
                seen.add(total)
                # Among the many ways to cut a long list into groups, one may fit.
                bits += max(amounts.surprise(total, amounts.values[parts]) - 2 * (len(chain.totals) > 1), 0)
                if bits < SURE:
                    others = (column for column in self.columns if column is not summed and column not in self.keys)
                    signs = [_sums_up(column, row, parts, amounts.values[parts]) for column in others]
                    # Among many columns, one or two agree by chance.
                    bits += SIGN * min(signs.count(True), 2) * (signs.count(True) >= signs.count(False))
        # Subtotals are labelled alike, so a chain that mixes marked ones with others is the worse explanation.
        inner = marked[:-1]
        return bits - SIGN * int((~inner).sum()) * bool(inner.any())

    def by_key(self, amounts: Amounts) -> None:
        """Rows anywhere that lack a label or the date, and sum all the rows that share the rest."""
        if not (self.keys and (marked := (self.worded | self.keyless) & ~self.sure).any()):
            return
        ordinary = ~(self.keyless | self.sure)
        for column, worded in self.words.items():
            ordinary &= ~column.among([cell for cell in column.present if says_total(cell)]) | ~worded
        lacking = np.array([self.gaps[key] | self.words.get(key, False) for key in self.keys])
        codes = [_label_codes(key) for key in self.keys]
        for pattern in np.unique(lacking[:, marked], axis=1).T:
            rows = marked & (lacking == pattern[:, None]).all(axis=0) & amounts.known
            group = _joined([own for own, lacks in zip(codes, pattern, strict=True) if not lacks], self.size)
            counted = ordinary & ~rows
            sums, parts = (np.bincount(group, own)[group] for own in (amounts.values * counted, counted))
            equal = rows & (parts > 0) & (np.abs(sums - amounts.values) <= amounts.slack(parts, sums))
            if equal.any() and equal.sum() >= NEARLY_ALL * rows.sum():
                bits = 0.0
                for row in np.flatnonzero(equal)[:ENOUGH].tolist():
                    own = np.flatnonzero(counted & (group == group[row]))
                    bits += self._marks(row, own) + amounts.surprise(amounts.values[row], amounts.values[own])
                self.sure |= equal & (bits >= SURE)

    def by_size(self, amounts: Amounts) -> None:
        """A first or last row that speaks of a total and exceeds its neighbours' sum may count rows that are gone."""
        for order in (np.arange(self.size), np.arange(self.size)[::-1]):
            end = order[0]
            opens = any(says_total(word) for column in self.words for word in column.cells[end].split()[:1])
            if self.worded_once[end] and not self.sure[end] and (opens or self.worded_once.sum() > 1):
                parts = order[1:][~np.logical_or.accumulate(self.worded[order[1:]])]
                self.too_large[end] |= len(parts) > 1 and 0 < amounts.values[parts].sum() < amounts.values[end]

    def unmatched(self) -> dict[int, Column]:
        found: dict[int, Column] = {}
        for column, worded in self.words.items():
            if worded.all():
                continue
            plainly = column.among([cell for cell in column.present if says_total(cell)])
            if column in self.keys:
                # Next to "Tea Total", which is one, "Dairy Total" is no product.
                subtotals = {
                    column.cells[row] for row in np.flatnonzero(worded & (self.sure | self.too_large)).tolist()
                }
                endings = {cell.casefold().split()[-1] for cell in subtotals if " " in cell and not says_total(cell)}
                alike = [cell for cell in column.present if cell.casefold().split()[-1] in endings] if endings else []
                plainly |= worded & (self.keyless | self.too_large | column.among(alike))
            elif column.kind == "text" and (plainly.sum() > 1 or plainly[1:-1].any()):
                # In a column that names nothing, it may be one value among others, as in "partial" or "total".
                continue
            found |= dict.fromkeys(np.flatnonzero(plainly & ~self.sure).tolist(), column)
        for column in self.columns if self.size > 1 and not self.sure[-1] else ():
            if says_total(last := column.cells[-1], last_row=True) and column.cells.count(last) == 1:
                found.setdefault(self.size - 1, column)
        return found


def _tracks(total: Floats, rest: Floats) -> bool:
    """Whether their ratio is steady, and far steadier than either of them."""
    if len(total) < 8 or (rest <= 0).any():
        return False
    return bool(np.log(total / rest).std() <= min(STEADY, np.log(total).std() / 3))


def _sums_up(column: Column, row: int, parts: Ints, weights: Floats) -> bool | None:
    """Whether the row's cell is empty where its parts' are not, or holds their sum or mean. None if it cannot tell."""
    if not column.cells[row]:
        return all(column.cells[part] for part in parts[:ENOUGH].tolist())
    if column.kind != "number":
        return None
    other = Amounts(column.numbers.values)
    value, own = other.values[row], other.values[parts]
    # Among few possible values, one is the mean by chance.
    if np.ptp(own) < 8 * other.step:
        return None
    means = [own.mean(), *([own @ weights / weights.sum()] if weights.sum() else [])]
    return bool(min(abs(value - found) for found in (own.sum(), *means)) <= other.step * 0.501)

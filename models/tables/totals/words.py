"""Labels that speak of a total. They back up a sum, and never stand in for one."""

import re

from emlopt.models.tables.dates import unaccented

_TOTAL = (
    "(?:sub|sous|grand)?(?:totals?|totale|totaal|totaux|totales|totalt)|(?:gesamt|zwischen|end|teil)(?:summe|ergebnis)|"
    "gesamt|insgesamt|summe|eindtotaal|summa|totalsumma|razem|ogołem|celkem|osszesen|yhteensa|toplam|i alt|"
    "итого|всего|合计|总计|小计|合計|総計|小計"
)
# These are also the names of ordinary things.
_MAYBE = (
    "sum|suma|soma|somma|somme|som|ergebnis|итог|overall|all|alle|alles|tous|toutes|todos|todas|tutti|ensemble|"
    "합계|총계|συνολο"
)
_MENTION = re.compile(rf"(?<![a-z])(?:{_TOTAL}|{_MAYBE})(?![a-z])")
_PLAIN = re.compile(rf"\W*(?:(?:grand|sub|sous|gran|genel)\W*)?(?:{_TOTAL})(?: (?:general|generale|geral))?\W*")
_CLOSING = re.compile(r"\W*(?:sum|suma|average|durchschnitt|mittelwert|moyenne|promedio)\W*")


def mentions_total(text: str) -> bool:
    """As "Hot drinks Total" does, and also the toothpaste "Colgate Total"."""
    return bool(_MENTION.search(unaccented(text)))


def says_total(text: str, last_row: bool = False) -> bool:
    """Whether it says that and nothing else. In the last row, words such as "Sum" and "Average" do too."""
    text = unaccented(text)
    return bool(_PLAIN.fullmatch(text) or (last_row and _CLOSING.fullmatch(text)))

"""What a column's name suggests. A name never decides alone: the column's values must bear it out."""

import re

UNITS_OF_TIME = {
    "day": "day days tag jour dia día giorno dag",
    "week": "week weeks wk woche kw semaine semana settimana",
    "month": "month months monat mois mes mese maand",
    "quarter": "quarter qtr quartal trimestre",
    "year": "year yr jahr année annee año ano anno jaar",
    "period": "period periode período periodo time t date datum",
}
# These may stand beside a unit of time, as in "week number" or "fiscal year".
_FILLERS = re.compile("no|nr|num|number|id|index|idx|iso|fiscal|calendar|sales?|of|name")
SALES = re.compile(
    r"\b(orders?|transactions?|txns|baskets?|receipts|tickets|customers?|buyers|households|hhs|visits|revenues?|sales"
    r"|sold|turnover|spend|takings|total|profit|margin|amount|value|qty|quantity|units|volume|returns|refunds|umsatz"
    r"|bestellungen|kunden|ventes|commandes|clients|ventas|pedidos|clientes)\b"
)
STOCK = re.compile(r"\b(stock|inventory|on ?hand|available|availability|instock|bestand|lagerbestand)\b")
STOCKOUT = re.compile(r"\b(stock ?outs?|out of stock|outofstock|sold ?out|oos|ausverkauft)\b")


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def unit_of_time(name: str) -> str | None:
    """Such as "week" for "Week no". A name that says more, such as "delivery days", is none."""
    telling = [word for word in words(name) if not _FILLERS.fullmatch(word)]
    if telling in (["week", "year"], ["month", "year"]) and "of" in words(name):
        telling.pop()
    return next((unit for unit, own in UNITS_OF_TIME.items() if len(telling) == 1 and telling[0] in own.split()), None)

"""Numbers as people write them."""

import math
import re

_DOLLARS = "USD CAD AUD NZD SGD HKD MXN ARS CLP COP TWD BRL"
# Each sign, and the currencies that it may stand for.
_SIGNS = {
    **{"$": _DOLLARS, "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD", "S$": "SGD"},
    **{"HK$": "HKD", "MX$": "MXN", "NT$": "TWD", "R$": "BRL", "€": "EUR", "Euro": "EUR", "£": "GBP EGP"},
    **{"¥": "JPY CNY", "円": "JPY", "元": "CNY", "RMB": "CNY", "₹": "INR", "Rs": "INR PKR", "₩": "KRW", "₽": "RUB"},
    **{"₺": "TRY", "TL": "TRY", "₪": "ILS", "₫": "VND", "₴": "UAH", "₱": "PHP", "฿": "THB", "₦": "NGN", "zł": "PLN"},
    **{"Kč": "CZK", "Ft": "HUF", "lei": "RON", "kr": "SEK NOK DKK ISK", "Fr": "CHF", "Rp": "IDR", "RM": "MYR"},
    **{"eur": "EUR", "usd": "USD", "gbp": "GBP", "chf": "CHF"},
}
_CODES = " ".join([*_SIGNS.values(), "ZAR AED SAR BGN RSD KES"]).split()
_CURRENCIES = {sign: frozenset(codes.split()) for sign, codes in (_SIGNS | {code: code for code in _CODES}).items()}
# A full stop after letters belongs to an abbreviation, as in "Fr. 12". After a symbol it is a decimal point.
_CURRENCY = re.compile(
    rf"(?<![^\W\d])({'|'.join(map(re.escape, sorted(_CURRENCIES, key=len, reverse=True)))})(?:(?<=[a-z])\.)?(?![^\W\d])"
)
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
_AS_ASCII = str.maketrans(
    _FULL_WIDTH | dict.fromkeys("\u00a0\u2009\u202f'\u2019", " ") | dict.fromkeys("\u2212\u2013", "-")
)
_BARE = {mark: re.compile(rf"-?[0-9]{{1,30}}(\{mark}[0-9]+)?") for mark in ".,"}
# Indian figures have groups of two before the last group of three.
_THOUSANDS = {".": r"[1-9]\d{0,2}([ ,]\d{3})+|[1-9]\d?(,\d\d)+,\d{3}", ",": r"[1-9]\d{0,2}([ .]\d{3})+"}
_GROUPED = {
    mark: re.compile(rf"[+-]?(?=\{mark}?\d)(\d*|{thousands})(\{mark}\d*)?([eE][+-]?\d+)?")
    for mark, thousands in _THOUSANDS.items()
}


def number(text: str, mark: str) -> float | None:
    """The value with this decimal mark, or None if it is no finite number that way."""
    if _BARE[mark].fullmatch(text):
        return float(text.replace(",", "."))
    text = text.translate(_AS_ASCII).strip()
    if sign := _CURRENCY.search(text):
        before, after = text[: sign.start()].strip(), text[sign.end() :].strip()
        if "%" in text or (before.strip("(+-") and after.strip(")-")):
            return None
        text = before + after
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1].strip()
    elif text.endswith((f"{mark}-", f"{mark}--")):
        # "12,-" is a price of twelve and no cents.
        text = text.rstrip("-")
    elif text.endswith("-"):
        text = "-" + text[:-1].strip()
    share = text.endswith("%")
    if not _GROUPED[mark].fullmatch(text := text.removesuffix("%").strip()):
        return None
    value = float(re.sub(rf"[^\d\{mark}eE+-]", "", text).replace(",", "."))
    return (value / 100 if share else value) if math.isfinite(value) else None


def is_number(text: str) -> bool:
    return number(text, ".") is not None or number(text, ",") is not None


def currencies(text: str) -> frozenset[str]:
    """Those that the text's sign or code may stand for. A bare number has none."""
    return _CURRENCIES[sign[1]] if (sign := _CURRENCY.search(text)) else frozenset()

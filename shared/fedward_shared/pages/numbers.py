"""How a page writes numbers. One that is missing becomes a dash."""

from collections.abc import Callable
from typing import Any

DASH, MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"


def number(value: float, digits: int = 3) -> str:
    """Round to so many significant digits, but never within the whole part.

    >>> number(12345.6), number(0.012345), number(7.0)
    ('12,346', '0.0123', '7')
    """
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value + 0.0:.{digits}g}"


def percent(share: float, digits: int = 3) -> str:
    return f"{number(round(100 * share, 4), digits)}%"


def whole(count: float) -> str:
    return f"{round(count):,}"


def figure(value: float, decimals: int = 3) -> str:
    return f"{value:z.{decimals}f}"


def signed(value: float, decimals: int = 3) -> str:
    return f"{value:+z.{decimals}f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else figure(p, 3 if p < 0.1 else 2)


def _for_page(write: Callable[..., str]) -> Callable[..., str]:
    return lambda value, *options: DASH if value is None else write(value, *options).replace("-", MINUS)


FILTERS: dict[str, Any] = {
    write.__name__: _for_page(write) for write in (number, percent, whole, figure, signed, p_value)
}

"""What a result says, in a form that the terminal, a notebook and a report all display."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

#: No smaller p-value is printed. The significance beside it goes on.
LEAST_P = 1e-300


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Summary:
    """Plain text throughout: whatever displays it escapes it."""

    title: str
    verdict: str
    facts: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()


def with_error(value: float, error: float) -> str:
    """`value ± error`, rounded to two digits of the error."""
    if not (math.isfinite(value) and math.isfinite(error) and error > 0):
        return f"{value:.4g} ± {error:.2g}"
    place = math.floor(math.log10(error)) - 1
    if place < -5:
        power = math.floor(math.log10(max(abs(value), error)))
        if power:
            return f"({with_error(value / 10**power, error / 10**power)})e{power}"
    digits = max(-place, 0)
    return f"{round(value, -place):z,.{digits}f} ± {round(error, -place):,.{digits}f}"


def state_p(p: float) -> str:
    """Such as "p = 0.0031" or "p < 1e-300"."""
    return f"p < {LEAST_P:g}" if p < LEAST_P else f"p = {p:.2g}"


def state_rival(rival: str) -> str:
    """The sentence that a verdict gains if there is one."""
    allowed = "explains it nearly as well, which the global significance allows for."
    return rival and f" {rival.capitalize()} {allowed}"


def describe_events(events: float) -> str:
    """A count in full, and a sum of weights or an expectation to three digits or more."""
    if events >= 1e15:
        return f"{events:.3g}"
    return f"{events:,.0f}" if abs(events) >= 99.5 else f"{events:.3g}"


def span(interval: Sequence[float], unit: str = "") -> str:
    """A range of masses, with every digit that tells its edges apart."""
    return f"{interval[0]:.8g} to {interval[1]:.8g} {unit}".strip()


def printable(text: str) -> str:
    """With control characters spelt out, so that a label cannot steer a terminal or fake a line."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or unicodedata.category(each) == "Zs" else ascii(each)[1:-1]
        for each in text
    )

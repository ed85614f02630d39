"""Matching the name that a user typed to one that a file holds."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence

from bumpscope.errors import InputError

# The rest of a longer header is dropped.
MAX_NAME_LENGTH = 500


def words(name: str) -> list[str]:
    """`binLowEdge [GeV]` as bin, low, edge, gev. Full-width letters are taken as plain ones."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def listing(names: Iterable[str], most: int = 60) -> str:
    names = list(names)
    shown = ", ".join(repr(name[:100]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Brackets are an index or a unit in a name, so only * and ? are wild."""
    return [name for name in names if fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))]


def named_by(patterns: Iterable[str], names: Iterable[str]) -> tuple[str, ...]:
    """A pattern that fits no column is a slip, and is refused."""
    known = list(dict.fromkeys(names))
    return tuple(
        n for each in patterns for n in matching(each, known) or [find_column(each, known)]
    )


def find_column(name: str, columns: Sequence[str]) -> str:
    """The column of that name, or the only one that differs in letter case, spaces or a unit."""
    if name in columns:
        return name
    for key in (str.lower, lambda text: label_and_unit(text)[0].lower().replace(" ", "_")):
        if len(alike := [other for other in columns if key(other) == name.lower()]) == 1:
            return alike[0]
    # A member of a ROOT branch goes by its last names too, as `fPt` for `lep.fCoordinates.fPt`.
    if members := [other for other in columns if other.endswith(f".{name}")]:
        if len(members) > 1:
            raise InputError(f"{name!r} is ambiguous; name one of {listing(members, 40)}")
        return members[0]
    nearest = difflib.get_close_matches(name, columns) if len(columns) > 40 else []
    hint = f"the nearest are {listing(nearest)}" if nearest else f"it has {listing(columns, 40)}"
    raise InputError(f"there is no column {name!r}; {hint}")


def label_and_unit(title: str) -> tuple[str, str]:
    """`m_jj [GeV]` as (m_jj, GeV)."""
    title = title[:MAX_NAME_LENGTH]
    energy = r"[kmgt]?ev(?:\s*/\s*c\S*?)?"
    match = re.fullmatch(
        rf"(.*?)(?:\[([^\[\]]*)\]|\(({energy})\)|(?:^|[\s_/]+)({energy}))", title.strip(), re.I
    )
    if not match:
        return title.strip(), ""
    unit = (match[2] or match[3] or match[4] or "").strip()
    return match[1].strip(), re.sub(r"(?i)\b([kmgt])ev", _spelt, unit)


def electronvolts(unit: str) -> float | None:
    """The size of a unit of mass such as GeV or MeV/c², and None for any other."""
    match = re.match(r"(?i)([kmgt]?)ev\b", unit)
    return match and 1000.0 ** ["", *"kmgt"].index(match[1].lower())


def _spelt(energy: re.Match[str]) -> str:
    return f"{energy[1].upper().replace('K', 'k')}eV"

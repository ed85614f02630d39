"""Which columns of a table describe an object."""

import re
from collections.abc import Collection, Iterator

from bumpscope.errors import InputError
from bumpscope.names import listing, words

# How a component joins its object's name: l1_pt, l1.pt, l1Pt, pt_1, and CMS open data's pt1.
_SPELLINGS = ("{name}_{part}", "{name}.{part}", "{name}{part}", "{part}_{name}", "{part}{name}")
_CARTESIAN, _POLAR = ("px", "py", "pz"), ("pt", "eta", "phi")
_MASSIVE = ((*_CARTESIAN, "e"), (*_POLAR, "e"), (*_POLAR, "mass"), (*_CARTESIAN, "mass"))
_MISSING = (("px", "py"), ("pt", "phi"))
_SYNONYMS = {"e": ("e", "pe", "energy"), "mass": ("mass", "m"), "charge": ("charge", "q")}
_MISSING_SYNONYMS = {"pt": ("pt", "et", "")}
_HINT_OF_MASS = re.compile(r".*(mass|energy).*|e|en|et|pe|m|mm|msd|msoftdrop")


def object_columns(available: Collection[str], name: str, missing: bool = False) -> dict[str, str]:
    """The column of each of an object's components, in any letter case.

    With `missing`, the object is the missing momentum. An object has neither "e" nor "mass" only
    if none of its other columns could be one of them.
    """
    forms = _MISSING if missing else (*_MASSIVE, _POLAR, _CARTESIAN)
    spelling, found = next(_matches(available, name, forms), ("", {}))
    if not found:
        needed = (
            f"{name}_px and {name}_py, or {name}_pt and {name}_phi"
            if missing
            else f"{name}_e, _px, _py and _pz, or {name}_pt, _eta and _phi"
        )
        raise InputError(f"{name!r} needs the columns {needed}; {_offer(available, name)}")
    if len(found) == 3 and (doubtful := _possible_masses(available, name, spelling)):
        raise InputError(
            f"the object {name!r} has no column that is plainly its energy or mass, but "
            f"{listing(doubtful, 4)} may be one; add a column "
            f"{spelling.format(name=name, part='e')} or {spelling.format(name=name, part='mass')}, "
            "which is 0 for a massless object"
        )
    return found


def charge_column(available: Collection[str], name: str) -> str | None:
    """Such as `l1_charge` or `Q1`."""
    forms = (("px", "charge"), ("pt", "charge"))
    return next((found["charge"] for _, found in _matches(available, name, forms)), None)


def _matches(
    available: Collection[str], name: str, forms: tuple[tuple[str, ...], ...]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each spelling and form that the table has whole."""
    by_lower_case = {column.lower(): column for column in available}
    synonyms = _MISSING_SYNONYMS if forms == _MISSING else _SYNONYMS

    def column_of(spelling: str, component: str) -> str:
        for part in synonyms.get(component, (component,)):
            wanted = spelling.format(name=name, part=part) if part else name
            if wanted.lower() in by_lower_case:
                return wanted if wanted in available else by_lower_case[wanted.lower()]
        return ""

    for spelling in _SPELLINGS:
        for form in forms:
            found = {component: column_of(spelling, component) for component in form}
            if all(found.values()):
                yield spelling, found


def _between(column: str, before: str, after: str) -> str:
    """What the column's name holds between the two, or nothing if it does not have both."""
    fits = column.lower().startswith(before.lower()) and column.lower().endswith(after.lower())
    return column[len(before) : len(column) - len(after)] if fits else ""


def _possible_masses(available: Collection[str], name: str, spelling: str) -> list[str]:
    """The object's columns that are named like an energy or a mass, such as `K_TRUEP_E`."""
    before, after = (side.format(name=name) for side in spelling.split("{part}"))
    hinted = [
        column
        for column in available
        if any(map(_HINT_OF_MASS.fullmatch, words(_between(column, before, after))))
    ]
    # In l1_l2_mass, the mass is a pair's.
    others = [n for n in (object_names(available) if hinted else ()) if not _holds(name, n)]
    return [column for column in hinted if not any(_holds(column, other) for other in others)]


def _holds(column: str, name: str) -> bool:
    return f"_{name}_".lower() in f"_{column}_".lower()


def object_names(available: Collection[str]) -> list[str]:
    """Every object of which the table has at least the transverse momentum."""
    candidates = (
        _between(column, *(side.format(part=part) for side in spelling.split("{name}")))
        for column in available
        for spelling in _SPELLINGS
        for part in ("px", "phi")
    )
    names = dict.fromkeys(name.strip("_.") for name in candidates)
    return [name for name in names if name and any(_matches(available, name, _MISSING))]


def _offer(available: Collection[str], name: str) -> str:
    if near := [column for column in available if column.startswith(name)]:
        return f"the table has {', '.join(near[:12])}"
    if objects := object_names(available):
        return f"the table's objects are {listing(objects, 12)}"
    return f"the table has {', '.join(list(available)[:12])}"

"""Events as a survey takes them: four-vectors, categories and weights, a chunk at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors.kinematics import FourVector, four_vector
from bumpscope.features.fourvectors.naming import object_columns
from bumpscope.features.inputs.table import PLACEHOLDERS, names_of, numbers, with_nan
from bumpscope.io.events.tables.friends import Tables
from bumpscope.io.events.tables.stream import notes_of, stream
from bumpscope.io.events.weights import checked_weights, default_weight
from bumpscope.io.sources import naming
from bumpscope.io.text.numerals import BLANKS, is_number
from bumpscope.names import find_column, listing

#: Cuts by name, or texts: a cut, "name=cut", "column=value", or a column with a category for each
#: of its values.
Categories = Mapping[str, str] | Sequence[str] | str

_MOST_VALUES = 1000
_NAMED = re.compile(r"\s*([\w+-]+)\s*=(?!=)(.+)", re.S)


def event_chunks(
    tables: Tables,
    objects: Sequence[str],
    categories: Categories,
    notes: list[str],
    select: str | None = None,
    weight: str | None = None,
) -> Iterator[tuple[dict[str, FourVector], dict[str, BoolArray], FloatArray | None]]:
    """Each object's vectors, each category's events, and the weights. Decisions go into `notes`.

    An object that an event lacks has NaN in its vector.
    """
    first, kinds = tables[0][0], tables[0][1].kinds
    notes += notes_of(tables)
    weight = default_weight(tables, notes) if weight is None else weight
    parts = dict(part for name in objects for part in _parts(name, kinds))
    for source, table in tables:
        with naming(source):
            for name, own in (part for each in objects for part in _parts(each, table.kinds)):
                if odd := own.keys() ^ parts.get(name, {}).keys():
                    raise InputError(
                        f"only one of this and {first} gives {name!r} its {listing(sorted(odd))}; "
                        "an object needs the same columns in every file"
                    )
    if massless := [name for name, own in parts.items() if len(own) == 3]:
        notes.append(f"Took {listing(massless)} as massless, for lack of an energy or a mass.")
    cuts, splits = _categories(categories, kinds)
    texts = [text for own in parts.values() for text in own.values()]
    texts += [*cuts.values(), *splits.values(), *([weight] if weight else [])]
    for _, chunk in stream(tables, {text: text for text in texts}, select):
        passing = {name: chunk[cut] > 0 for name, cut in cuts.items()}
        for name, column in splits.items():
            passing |= _by_value(name, chunk[column])
        vectors = {name: _vector(own, chunk) for name, own in parts.items()}
        yield vectors, passing, checked_weights(chunk[weight]) if weight else None


def _parts(name: str, kinds: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The expression of each component. A list, as Jet, stands for Jet[0] and Jet[1]."""
    indexed = re.fullmatch(r"(.+)\[(\d+)\]", name)
    columns = object_columns(kinds, indexed[1] if indexed else name)
    if indexed:
        places = {name: f"[{int(indexed[2])}]"}
    elif any(kinds[column] == "list" for column in columns.values()):
        places = {f"{name}[{place}]": f"[{place}]" for place in (0, 1)}
    else:
        places = {name: ""}
    for each, place in places.items():
        yield each, {key: f"`{column}`{place}" for key, column in columns.items()}


@np.errstate(all="ignore")
def _vector(parts: Mapping[str, str], chunk: Mapping[str, np.ndarray]) -> FourVector:
    """Tables mark a missing object with NaN, with -999, or with no momentum."""
    columns = {f"x_{key}": numbers(chunk[parts[key]], f"an object's {key}") for key in parts}
    vector = four_vector({key: with_nan(columns[key], PLACEHOLDERS) for key in columns}, "x")
    return FourVector(np.where(vector.pt > 0, vector.e, np.nan), vector.px, vector.py, vector.pz)


def _categories(
    categories: Categories, kinds: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """By name: the cuts, as expressions that are 1 or 0, and the columns to split by."""
    splits = {}
    if isinstance(categories, Mapping):
        pairs = [(str(name), cut) for name, cut in categories.items()]
    else:
        texts = names_of(categories)
        splits = {name: f"`{name}`" for text in texts if (name := _column(text, kinds))}
        pairs = [_named_cut(text, kinds) for text in texts if not _column(text, kinds)]
    cuts = {name: f"where({Expression(cut, kinds).text}, 1, 0)" for name, cut in pairs}
    if len(cuts) < len(pairs):
        raise InputError(f"the categories' names must differ; got {listing(n for n, _ in pairs)}")
    return cuts if cuts or splits else {"": "1"}, splits


def _column(name: str, kinds: Mapping[str, str]) -> str | None:
    with suppress(InputError):
        return find_column(name, list(kinds))
    return None


def _named_cut(text: str, kinds: Mapping[str, str]) -> tuple[str, str]:
    """In `nJet=2` and `flavour=mu`, a column is compared with a value."""
    if not (match := _NAMED.fullmatch(text)):
        return text, text
    column, value = _column(match[1], kinds), match[2].strip(" '\"")
    if column and kinds[column] == "text" and re.fullmatch(r"[\w +-]+", value):
        return f"{column}={value}", f"`{column}` == {value!r}"
    if column and (is_number(value) or value.lower() in ("true", "false")):
        return f"{column}={value}", f"`{column}` == {value.lower()}"
    return match[1], match[2]


def _by_value(name: str, column: np.ndarray) -> dict[str, BoolArray]:
    """An event whose value is missing is in no category."""
    values = np.unique(column)
    values = values[~np.isin(values, BLANKS) if values.dtype.kind == "U" else values == values]
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"a column of categories has at most {_MOST_VALUES:,} values, and {name!r} has more; "
            f"give cuts, such as '{name} > 30'"
        )
    spelt = (f"{value:.15g}" if isinstance(value, float) else value for value in values.tolist())
    return {f"{name}={text}": column == value for text, value in zip(spelt, values, strict=True)}

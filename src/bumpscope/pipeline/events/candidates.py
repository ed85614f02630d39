"""Which columns are offered to the classifier."""

from collections.abc import Collection, Sequence

from bumpscope.errors import InputError
from bumpscope.features.inputs.bookkeeping import is_bookkeeping
from bumpscope.io.sources import naming
from bumpscope.names import matching, named_by
from bumpscope.pipeline.events.columns import ExtendedTable, kinematics_of, quantity_name
from bumpscope.pipeline.settings.tables import FeatureSettings


def candidates(
    tables: Sequence[ExtendedTable], reserved: Collection[str], settings: FeatureSettings
) -> tuple[str, ...]:
    """By default, the numbers that every table has and that are not `reserved` for another part."""
    first = tables[0]
    shared = [n for n in first.kinds if all(table.kinds.get(n) == "number" for table in tables)]
    free = [name for name in shared if name not in reserved]
    groups = ([e] if e in first.kinds else matching(e, free) or [e] for e in settings.columns)
    chosen = [name for group in groups for name in group]
    if not chosen:
        # An object is better described by its kinematics than by its components.
        quantities = set(map(str.lower, kinematics_of(first.objects)))
        parts = {n for n in first.object_columns if n.lower() not in quantities}
        parts |= {quantity_name([name], "mass") for name in first.massless}
        chosen = [name for name in free if name not in parts and not is_bookkeeping(name)]
    with naming("[features] drop"):
        dropped = named_by(settings.drop, [*first.kinds, *chosen])
    if not (kept := tuple(name for name in dict.fromkeys(chosen) if name not in dropped)):
        raise InputError("[features] leaves no column for the classifier")
    return kept

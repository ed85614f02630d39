"""A HEPData submission, checked by HEPData's own validator."""

from __future__ import annotations

import json
import shutil
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from bumpscope.background.goodness import worst
from bumpscope.data.masks import windows
from bumpscope.errors import InputError, needs_extra
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.hepdata_tables import HEPTable, goodness_of_item, tables_of
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName, blaming
from bumpscope.io.spectra.bins import Windows
from bumpscope.spectrum import Spectrum


def export_hepdata(
    path: PathName,
    *items: Any,
    comment: str = "A resonance search.",
    keywords: Mapping[str, Sequence[str | float]] | None = None,
    blind: Windows = (),
) -> Export:
    """Write spectra, and the results of `fit`, `search`, `extract` and `limits`, as tables.

    `path` is a .zip file to upload, or a folder that is new or empty. `keywords` go on every
    table, as in {"cmenergies": [13000], "reactions": ["P P --> JET JET"]}. An item that
    has seen the data in a (low, high) of `blind` is refused, as are a failed model's limits.

    `items` are the spectra and results, and `comment` describes the submission.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> limits = bs.limits(data, [bs.Gaussian(mass, 0.04) for mass in (800, 1000, 1200)])
    >>> exported = bs.export_hepdata("submission.zip", data, limits)
    """
    is_archive = check_destination(path)
    if not items:
        raise InputError("give export_hepdata a spectrum or a result to write")
    tables = [table for item in items for table in tables_of(item, windows(blind, "blind"))]
    with atomic_path(path) as scratch:
        folder = scratch.with_name("tables") if is_archive else scratch
        folder.mkdir()
        _write(folder, tables, str(comment), keywords or {})
        _validate(folder)
        if is_archive:
            shutil.make_archive(str(scratch.with_suffix("")), "zip", folder)
    notes = [note for item in items if isinstance(item, Spectrum) for note in item.notes]
    goodness = worst(map(goodness_of_item, items))
    return Export("HEPData", (str(path),), notes=tuple(notes), goodness=goodness)


def check_destination(path: PathName) -> bool:
    """Whether it is an archive. A folder that holds files, perhaps edited by hand, is refused."""
    target = Path(path)
    if target.suffix != ".zip" and target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{path} is in use; name a .zip file, or a folder that is new or empty")
    return target.suffix == ".zip"


def _validate(folder: Path) -> None:
    # The validator uses deprecated calls, and leaves files open.
    with needs_extra("export"), warnings.catch_warnings(action="ignore"):
        from hepdata_validator.full_submission_validator import FullSubmissionValidator

        validator = FullSubmissionValidator(autoload_remote_schemas=False)
        if not validator.validate(directory=str(folder)):
            problem = next(iter(validator.get_messages().values()))[0].message
            raise InputError(f"HEPData's validator refuses this: {problem.splitlines()[0][:200]}")


def _write(
    folder: Path, tables: list[HEPTable], comment: str, keywords: Mapping[str, Sequence[Any]]
) -> None:
    documents: list[dict[str, Any]] = [{"comment": comment}]
    totals, numbers = Counter(name for name, *_ in tables), Counter[str]()
    for kind, description, observable, axes, columns in tables:
        numbers[kind] += 1
        name = f"{kind} {numbers[kind]}" if totals[kind] > 1 else kind
        file = f"{name.lower().replace(' ', '_')}.yaml"
        words = {"observables": [observable], **keywords}
        listed = [{"name": key, "values": values} for key, values in words.items()]
        documents.append(
            {"name": name, "description": description, "keywords": listed, "data_file": file}
        )
        _dump(folder / file, [{"independent_variables": axes, "dependent_variables": columns}])
    _dump(folder / "submission.yaml", documents)


def _dump(path: Path, documents: list[Any]) -> None:
    """By way of JSON, which makes NumPy's numbers, texts and arrays plain ones."""
    with blaming("HEPData's keywords are lists of numbers or texts", AttributeError, TypeError):
        plain = json.loads(json.dumps(documents, default=lambda value: value.tolist()))
    path.write_text(yaml.safe_dump_all(plain, sort_keys=False), encoding="utf-8")

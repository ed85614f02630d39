"""YAML and JSON, read as plain data within limits, and told apart by what they hold."""

import json
from typing import Any

from bumpscope.errors import InputError, blaming
from bumpscope.io.sources import expected_layout
from bumpscope.io.spectra.formats import hepdata, uhi_json
from bumpscope.io.spectra.series import Entry

MAX_NESTING = 50
MAX_YAML_VALUES = 5_000_000


def list_spectra(content: bytes, kind: str) -> list[Entry]:
    with (
        blaming(f"it is not valid {kind}", ValueError),
        blaming("it is nested too deeply", RecursionError),
    ):
        documents = [json.loads(content)] if kind == "JSON" else parse_yaml(content)
    with expected_layout():
        entries = hepdata.list_spectra(documents) or uhi_json.list_spectra(documents)
    if not entries:
        raise InputError(f"this {kind} holds neither a HEPData table nor a UHI histogram")
    return entries


def parse_yaml(content: bytes) -> list[Any]:
    """Each document as dicts, lists and strings.

    Built from the parser's events, which is several times faster than PyYAML's loaders, gives
    tags no meaning, and lets the limits apply before a deep or self-multiplying file does harm.
    """
    import yaml

    parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(content)
    documents: list[Any] = []
    items, size = documents, 0
    parents: list[tuple[list[Any], str | None, int]] = []
    anchors: dict[str | None, tuple[Any, int]] = {}
    try:
        while (event := parser.get_event()) is not None:
            kind = type(event)
            size += 1
            if kind is yaml.ScalarEvent:
                items.append(event.value)
                if event.anchor:
                    anchors[event.anchor] = event.value, 1
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                parents.append((items, event.anchor, size))
                items = []
                if len(parents) > MAX_NESTING:
                    raise InputError(f"it is nested more than {MAX_NESTING} levels deep")
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                closed = _mapping(items) if kind is yaml.MappingEndEvent else items
                items, anchor, start = parents.pop()
                items.append(closed)
                anchors[anchor] = closed, size - start
            elif kind is yaml.AliasEvent:
                items.append(anchors[event.anchor][0])
                size += anchors[event.anchor][1]
            if size > MAX_YAML_VALUES:
                raise InputError(f"it expands to more than {MAX_YAML_VALUES:,} values")
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise InputError(f"it is not valid YAML: {' '.join(str(error).split())[:200]}") from error
    return documents


def _mapping(items: list[Any]) -> dict[Any, Any]:
    mapping = dict(zip(items[::2], items[1::2], strict=True))
    return mapping.pop("<<") | mapping if "<<" in mapping else mapping

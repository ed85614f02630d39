"""The options that declare known resonances and vetoes."""

from __future__ import annotations

from typing import Any

import bumpscope as bs
from bumpscope.cli.options.parameters import Arguments, converting, ranges_option, sources_option
from bumpscope.cli.options.spectrum import channel_names, read_alike

_KNOWN = sources_option(
    "--known",
    metavar="PEAK",
    help="A known resonance, roughly: MASS,WIDTH with the width as sigma / mass; a shape such "
    "as crystal-ball:3.097,0.01,1.5,3 or voigt:91.2,0.015,0.027; or a file or column with its "
    "histogram. May be repeated.",
)
_VETO = ranges_option(
    "--veto", help="Leave this range out of the fit, the scan and the limits. May be repeated."
)


def _with_shapes(known: tuple[str, ...], **arguments: Any) -> Arguments:
    return arguments | {"known": list(map(_shape, known))}


#: These pass the command `known`, or that and `veto`. They go below `spectrum_input`.
known_option = converting(_KNOWN)(_with_shapes)
known_options = converting(_KNOWN, _VETO)(_with_shapes)


def _shape(text: str) -> Any:
    from bumpscope.background.named import SHAPES, names_a_shape, shape_from_text
    from bumpscope.data.channels import naming

    if names_a_shape(text):
        return shape_from_text(text)
    channels = range(max(len(channel_names()), 1))
    with naming(f"--known is neither MASS,WIDTH nor a shape ({', '.join(SHAPES)})"):
        return [bs.Template(read_alike(text, channel, whole=True)) for channel in channels]

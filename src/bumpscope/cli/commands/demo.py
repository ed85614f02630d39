"""`bumpscope demo`."""

from __future__ import annotations

from typing import Any

import bumpscope as bs
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.toys import toy_options


@result_command("demo", plots=True)
@toy_options()
def command(**settings: Any) -> bs.Result:
    """Search a generated spectrum, which has a turn-on and a signal at 900 GeV."""
    note = (
        "This spectrum is generated: 400,000 dijet-like events with a trigger's turn-on near "
        "390 GeV, and a Gaussian peak of 1,000 events at 900 GeV, with a sigma of 4% of its mass."
    )
    return bs.search(bs.demo_spectrum().noted(note), **settings)

"""From events to a resonance search. The public names are listed in `__init__.pyi`."""

import lazy_loader

# Names load on first use, which keeps numba, JAX and matplotlib out of `--help`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

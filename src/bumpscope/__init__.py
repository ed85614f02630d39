"""From events to a resonance search.

This goes from a DataFrame of events to a labelled limit plot. A file's name may stand for the
DataFrame, and `read_spectrum` reads a histogram.

>>> import numpy as np
>>> import pandas as pd
>>> import bumpscope as bs
>>> events = pd.DataFrame({"mjj": 500 + np.random.default_rng(0).exponential(200, 50_000)})
>>> spectrum = bs.histogram_events(events, "mjj", 50, (500, 1500), unit="GeV")
>>> found = bs.search(spectrum, width=0.04, toys=1000, rng=0)  # width is sigma / mass
>>> found.global_z < 3
True
>>> signals = [bs.Gaussian(mass, 0.04) for mass in range(600, 1401, 100)]
>>> limits = bs.limits(spectrum, signals, luminosity=140, efficiency=0.5)  # in fb⁻¹
>>> style = bs.PlotStyle("ATLAS", "Internal", energy=13, mass_title="Dijet mass [GeV]")
>>> limits.save_plot("limits.pdf", style=style)

`print` shows any result, and `Result` describes what they all have, such as `plot` and `save`. Bad
input raises `InputError`. For the arguments of a name below, ask for its help, as in
`help(bs.limits)`.

- To read: `histogram_events`, `read_spectrum`, `read_events`, `inspect`, `load`, `demo_spectrum`.
- To find a peak: `search`, `bump_hunt`, and `survey` for many spectra.
- To measure it: `extract` for a yield, `measure` for masses and widths, and `limits`.
- Signals: `Gaussian`, `CrystalBall`, `Voigt`, `Interference`, `Template`, with `Systematics` and
  `Variation`.
- Backgrounds: `GaussianProcess` is the default, and takes a control region or a simulated template.
  Others are `Dijet`, `ExpPolynomial`, `Bernstein`, `Series`, `SlidingWindow`, `Function`, `LogGP`
  and `Envelope`. The `tune` of any of them gives a `Model`, whose form is held.
- To test a background: `validate`, `inject`, `bump_hunt_reach`, `project`.
- To publish: `PlotStyle`, `export_hepdata`, `export_pyhf`, `export_combine`, `export_onnx`.
- For classifiers: `features` ranks and constructs their inputs, and `run` does a whole analysis,
  for which `write_example` writes a start.

These arguments mean the same wherever they occur.

- `spectrum` is a `Spectrum` or any UHI histogram, or a list or dict of them for several channels.
- `known` lists the rough shapes of resonances that are part of the background, and `veto` the
  (low, high) ranges that no fit uses.
- `shares` are each channel's part of the signal, and `systematics` is a `Systematics`.
- `toys` is the number of pseudo-experiments. `executor` is any `concurrent.futures.Executor` to run
  them on, or a `Checkpoint`. By default they use every core.
- `rng` is a seed, a NumPy generator, or None for a fresh seed.
- `path` is the file to write or to read, and `decimal` is the decimal mark of a text table, "." or
  ",", where its numbers leave that in doubt.
"""

import lazy_loader

__version__ = "0.2.0"

# Names load on first use, which keeps numba, JAX and matplotlib out of `--help`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

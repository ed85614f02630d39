"""In several channels too, a batch of toys allows for other backgrounds as a whole search does."""

import numpy as np
import pytest
from scipy.special import ndtr

import bumpscope as bs
from bumpscope.background.channels import as_spectra
from bumpscope.background.signal_input import as_hypotheses
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import PeakFinder
from bumpscope.studies.injection import injecting
from bumpscope.studies.placement import Placement

EDGES = np.linspace(60, 160, 41)
MASSES = (EDGES[1:] + EDGES[:-1]) / 2
TURN_ON = bs.Spectrum(EDGES, np.round(3000 * np.exp((60 - MASSES) / 35) * ndtr((MASSES - 66) / 5)))


def test_a_signal_that_a_turn_on_could_explain_gets_the_statistic_of_whole_searches():
    truth = as_spectra([TURN_ON, TURN_ON])
    finder = PeakFinder(as_hypotheses(truth, 0.04))
    experiment = Experiment.of(truth, None, None, finder.hypotheses)
    signal = Placement.of(bs.Gaussian(76, 0.04), truth).added(12)
    batch, whole = (
        injecting(experiment, finder, signal, toys, is_whole).work(np.random.default_rng(1), toys)
        for toys, is_whole in ((200, False), (12, True))
    )
    # The likelihood ratio alone gives about 7.7, and whole searches about 4.5.
    assert batch["statistic"][:12].mean() == pytest.approx(whole["statistic"].mean(), abs=1)

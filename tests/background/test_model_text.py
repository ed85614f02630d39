import json

import numpy as np
import pytest
from click.testing import CliRunner
from shapes import SHAPES, sample

import bumpscope as bs
from bumpscope.background.named import model_from_text, names_a_model
from bumpscope.cli.commands.fit import command


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("gp:undersmoothing=10", bs.GaussianProcess(undersmoothing=10)),
        ("LogGP", bs.LogGP()),
        ("log-gp:auto", bs.LogGP("auto")),
        ("loggp:0.1x2+0.5x1,lengths=(0.6,0.7)", bs.LogGP([0.1, 0.1, 0.5], (0.6, 0.7))),
        ("dijet:5, sqrt-s=13600", bs.Dijet(5, 13600)),
        ("bernstein:test=F,level=0.1", bs.Bernstein(test="F", level=0.1)),
        ("series:test=likelihood-ratio", bs.Series()),
        ("sliding-window:30,exp-polynomial:2", bs.SlidingWindow(30, bs.ExpPolynomial(2))),
        ("sliding-window:function=(dijet:3,8000)", bs.SlidingWindow(function=bs.Dijet(3, 8000))),
    ],
)
def test_text_gives_the_model(text, model):
    assert names_a_model(text)
    assert model_from_text(text) == model


def test_a_formula_takes_starts_and_bounds():
    model = model_from_text("function:a*pow(m,-b),b=2,b=(0,9)", mask=(1, 2))
    assert (model.function, model.mask) == ("a*pow(m,-b)", (1, 2))
    assert (model.start, model.bounds) == ({"b": 2}, {"b": (0, 9)})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("djet", "one of gp, loggp"),
        ("dijet:order=3", "takes parameters, sqrt_s"),
        ("dijet:3,parameters=4", "at most once"),
        ("dijet:three", "whole number"),
        ("function", "one formula"),
    ],
)
def test_bad_text_names_its_cause(text, cause):
    with pytest.raises(bs.InputError, match=cause):
        model_from_text(text)


def test_the_command_takes_a_model_or_a_column(tmp_path):
    truth = SHAPES["dijet"].spectrum(1e5)
    data, path = sample(truth, 0), tmp_path / "data.csv"
    columns = np.transpose([data.edges[:-1], data.edges[1:], data.values(), truth.values()])
    np.savetxt(path, columns, delimiter=",", header="low,high,count,fit", comments="")

    def run(*options):
        arguments = [str(path), "--column", "count", "--json", "--background", *options]
        return json.loads(CliRunner().invoke(command, arguments, catch_exceptions=False).stdout)

    fitted = bs.Dijet(3, mask=(2000, 2200)).fit(data).expected
    np.testing.assert_allclose(run("dijet:3", "--mask", "2000", "2200")["expected"], fitted)
    np.testing.assert_allclose(run("fit")["expected"], truth.values())
    with pytest.raises(bs.InputError, match="held fixed"):
        run("fit", "--mask", "2000", "2200")
    with pytest.raises(bs.InputError, match="names no model"):
        run("djet")

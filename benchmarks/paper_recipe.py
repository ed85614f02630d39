"""The peer of the spectrum half: the first paper's fit in scikit-learn, and pyBumpHunter.

As a script it does a whole search, with a plot: python paper_recipe.py SPECTRUM.csv PLOT.png
"""

import io
import sys
import warnings
from contextlib import redirect_stdout

import numpy as np
import pyBumpHunter
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel


def fit(edges, counts, optimiser="fmin_l_bfgs_b"):
    logs, padded = np.log((edges[:-1] + edges[1:]) / 2)[:, None], np.maximum(counts, 1)
    noise = 1 / (np.sqrt(padded) * np.log(np.where(counts > 1, counts, np.e)))
    kernel = ConstantKernel(50, (1e-5, 1e18)) * RBF(0.7, (0.5, 20))
    with warnings.catch_warnings(action="ignore"):
        model = GaussianProcessRegressor(kernel, alpha=noise, optimizer=optimiser)
        return np.exp(model.fit(logs, np.log(padded)).predict(logs))


def hunt(edges, counts, background, toys):
    hunter = pyBumpHunter.BumpHunter1D(width_min=2, width_max=10, npe=toys, nworker=1, bins=edges)
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        hunter.bump_scan(counts, background, is_hist=True)
    return hunter


if __name__ == "__main__":
    low, high, counts = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1).T
    edges = np.append(low, high[-1])
    background = fit(edges, counts)
    hunter = hunt(edges, counts, background, 10_000)
    hunter.plot_bump(counts, background, is_hist=True, filename=sys.argv[2])

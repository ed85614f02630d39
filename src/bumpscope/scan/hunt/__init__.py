"""The parts of BumpHunter: its windows, kernels, statistic and far-tail proposal."""

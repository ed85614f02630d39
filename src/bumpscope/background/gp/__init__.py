"""The parts of the default Gaussian process: its fit, its tuning and its peaks."""

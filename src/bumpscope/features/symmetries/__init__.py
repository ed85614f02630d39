"""`symmetry`: exact tests for a bias of the detector, and the paper's check by a network."""

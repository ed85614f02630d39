"""Plots of results. A plot neither computes, saves nor changes the global style."""

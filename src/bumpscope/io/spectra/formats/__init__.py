"""One module for each file format. They list what a file holds and decide nothing about it."""

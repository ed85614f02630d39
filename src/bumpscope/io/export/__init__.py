"""Handing a model or a result over to pyhf, Combine and HEPData."""

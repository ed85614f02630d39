"""`information`: what features tell of each other and of the label, with no trained network."""

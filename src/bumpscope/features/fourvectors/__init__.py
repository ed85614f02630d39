"""Physics objects: their columns, and the kinematics built from them."""

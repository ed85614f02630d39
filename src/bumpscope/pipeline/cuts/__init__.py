"""Training the networks, choosing the cuts on their score, and applying them."""

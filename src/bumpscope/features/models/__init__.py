"""The classifiers: the one network and its trainer, and boosted trees."""

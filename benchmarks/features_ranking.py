"""The three ranking methods side by side on `higgs_uci`. It takes about a quarter of an hour."""

from harness import print_table
from speed_features import ranking

if __name__ == "__main__":
    print_table(ranking("higgs_uci", target=10))

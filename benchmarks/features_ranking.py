"""The three ranking methods side by side on `higgs_uci`. It takes about a quarter of an hour."""

from harness import DATA, print_table
from speed_features import ranking

if __name__ == "__main__":
    path = DATA / "events" / "higgs_uci.parquet"
    print_table(ranking(path, "higgs_uci", ["bottleneck", "bdt"]))

"""Real abuse data by account, sampled as the analyst's protocol says."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

NAMES = ["CS:GO", "Shill", "Twitter", "Hop", "Wikipedia"]
MAX_ACCOUNTS = 30_000


@dataclass(frozen=True)
class AbuseSet:
    rows: np.ndarray
    entities: np.ndarray
    """Each row's account, numbered from 0 in random order."""
    times: np.ndarray | None
    is_bad: np.ndarray
    """A label for each account."""

    def means(self):
        """One row for each account, which is what the peers get."""
        means = pd.DataFrame(self.rows).groupby(self.entities).mean()
        return means.fillna(means.median()).fillna(0).to_numpy()


def read(name, data, built):
    """`built` is the folder that holds the sets which may not be redistributed."""
    if name == "Shill":
        table = pd.read_csv(data / "shill_bidding.csv")
        features = table.drop(columns="Class").add_prefix("x_")
        return features.assign(entity=table.index, label=table["Class"])
    paths = {
        "CS:GO": data / "abuse" / "csgo_matches.parquet",
        "Hop": data / "abuse" / "hop_sybils.parquet",
        "Twitter": built / "twitter_farms.parquet",
        "Wikipedia": built / "wiki_edits.parquet",
    }
    table = pd.read_parquet(paths[name])
    return table.assign(entity=table.index) if name == "CS:GO" else table


def sample(table, seed):
    """Keep every normal account, and draw bad ones, in whole farms if known, up to a tenth."""
    rng = np.random.default_rng(seed)
    accounts = table.groupby("entity").first()
    normal, bad = (accounts[accounts["label"] == label] for label in (0, 1))
    groups = bad["farm"].to_numpy() if "farm" in bad else bad.index.to_numpy()
    names, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(names))
    drawn = order[np.cumsum(sizes[order]) - sizes[order] < len(normal) / 9]
    kept = rng.permutation(np.concatenate([normal.index, bad.index[np.isin(members, drawn)]]))
    kept = kept[:MAX_ACCOUNTS]
    numbers = table["entity"].map(pd.Series(np.arange(len(kept)), kept)).dropna().astype(int)
    # Sets with no times are shuffled, so that the order of rows tells nothing.
    numbers = numbers if "time" in table else numbers.sort_values()
    events = table.loc[numbers.index]
    times = 1000 * events["time"].to_numpy() if "time" in table else None
    rows = events.filter(regex="^x_").to_numpy(np.float32)
    return AbuseSet(rows, numbers.to_numpy(), times, accounts["label"][kept].to_numpy() == 1)

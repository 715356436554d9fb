"""Words a backtest's findings, for both the terminal and the report."""

from ringfence.backtest.judgement import Judgement
from ringfence_cases.estimates import Estimate, Estimates

BAN_BIAS = (
    "Bans mostly come from what earlier models flagged, so recall on them is not the share of all"
    " bots that is caught."
)
NO_PICKS = (
    "Precision and missed bots are unknown: no exploring pick in this file was decided after"
    " training."
)


def recall(judgement: Judgement) -> str:
    if judgement.recall is None:
        return "none"
    return f"{judgement.recall:.1%} ({judgement.counts().caught:,} of {judgement.unseen.sum():,})"


def precision(estimates: Estimates) -> str:
    return _range(estimates.precision, ".0%") if estimates.precision else "nothing flagged"


def missed(estimates: Estimates) -> str:
    return _range(estimates.missed, ",.0f")


def _range(estimate: Estimate, form: str) -> str:
    """The range comes first, because it is often wide and the best guess alone would mislead."""
    low, high = format(estimate.low, form), format(estimate.high, form)
    if low == high:
        return low
    guess = "too few picks" if estimate.value is None else f"about {estimate.value:{form}}"
    return f"{low} to {high} ({guess})"

"""Words a backtest's findings, for both the terminal and the report."""

from ringfence.backtest.judgement import Judgement
from ringfence_cases.estimates import MIN_PICKS, Estimates

BAN_BIAS = (
    "Bans mostly come from what earlier models flagged, so recall on them is not the share of all"
    " bots that is caught."
)


def recall(judgement: Judgement) -> str:
    if judgement.recall is None:
        return "none"
    return f"{judgement.recall:.1%} ({judgement.counts().caught:,} of {judgement.unseen.sum():,})"


def precision(estimates: Estimates) -> str:
    if found := estimates.precision:
        return f"{found.value:.0%} ({found.low:.0%} to {found.high:.0%})"
    return _too_few(estimates.flagged_picks)


def missed(estimates: Estimates) -> str:
    if found := estimates.missed:
        return f"{found.value:,.0f} ({found.low:,.0f} to {found.high:,.0f})"
    return _too_few(estimates.passed_picks)


def _too_few(picks: int) -> str:
    return f"too few picks ({picks} of {MIN_PICKS})"

"""Draws the backtest report's charts and images, as PNG data URLs."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from ringfence.backtest.judgement import Findings, Judgement
from ringfence.backtest.outcome import Outcome, Outcomes
from ringfence.evaluation import Numbers, Ranking
from ringfence_core.detector.blueprint import Shape
from ringfence_schemas.batch import Matrix
from ringfence_schemas.errors import RingfenceError

try:
    from matplotlib import dates, image
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError:
    raise RingfenceError.missing_extra("the report", "plots") from None

COLOURS = ("#c2410c", "#2563eb")
GREY = "#94a3b8"
# More bins show finer detail, and more noise.
BINS = 60


def charts(outcomes: Outcomes, findings: Findings) -> Iterator[tuple[str, str]]:
    """Yield each chart's title and data URL."""
    for title, figure in figures(outcomes, findings):
        picture = io.BytesIO()
        figure.savefig(picture, dpi=150, metadata={"Software": None})
        yield title, _data_url(picture)


def figures(outcomes: Outcomes, findings: Findings) -> Iterator[tuple[str, Figure]]:
    """Yield each chart with its title. No chart holds any of the user's text."""
    drawings: dict[str, Callable[[Axes], None]] = {
        "Alerts over time": partial(_over_time, outcomes=outcomes),
        "Scores against the threshold": partial(_scores, outcomes=outcomes),
        "Map of the codes": partial(_code_map, outcomes=outcomes),
    }
    judgements = findings.judgements
    if findings.first and all(each.unseen.any() for each in judgements.values()):
        if findings.first.unit == "entities":
            # Precision is unknown, because most entities were never examined.
            drawings["Recall against workload"] = partial(_workload, judgements=judgements)
        elif all(each.normal.any() for each in judgements.values()):
            drawings["Precision and recall"] = partial(_precision_recall, judgements=judgements)
    for title, draw in drawings.items():
        figure = Figure(figsize=(5.6, 3.1), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
        figure.legend(loc="outside upper right", ncols=3, frameon=False, fontsize="small")
        yield title, figure


def _over_time(axes: Axes, outcomes: Outcomes) -> None:
    for (name, outcome), colour in zip(outcomes.items(), COLOURS, strict=False):
        times = outcome.ts[outcome.ts > 0]
        timed = 2 * len(times) > len(outcome.ts) and np.ptp(times) > 1000
        x = (
            dates.date2num(outcome.ts.astype("datetime64[ms]"))
            if timed
            else np.arange(len(outcome.ts))
        )
        # Clip the range, or one stray timestamp would squeeze all the others into one bar.
        low, high = np.quantile(x[outcome.ts > 0] if timed else x, [0.0005, 0.9995])
        bins = np.histogram(x[outcome.flagged].clip(low, high), BINS, (low, high))
        _bars(axes, bins, colour, name)
    if timed:
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(maxticks=7))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    axes.set(xlabel="Event time (UTC)" if timed else "Event number", ylabel="Alerts")
    axes.locator_params("y", integer=True)


def _scores(axes: Axes, outcomes: Outcomes) -> None:
    threshold = -np.log10(_first(outcomes).model.alert_rate)
    top = max(threshold + 1, *(outcome.score.max() for outcome in outcomes.values()))
    for (name, outcome), colour in zip(outcomes.items(), COLOURS, strict=False):
        bins = np.histogram(outcome.score, BINS, (0, top))
        _bars(axes, bins, colour, name)
    axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="Threshold")
    axes.set(xlabel="Score", ylabel="Events", yscale="log", ylim=(0.5, None))


def _bars(axes: Axes, bins: tuple[Numbers, Numbers], colour: str, name: str) -> None:
    """The first model's bars are filled, and pale enough for the second's outline to show."""
    filled = colour == COLOURS[0]
    axes.stairs(*bins, fill=filled, color=colour, alpha=0.5 if filled else 1, label=name)


def _code_map(axes: Axes, outcomes: Outcomes) -> None:
    codes = _first(outcomes).codes
    usual = (codes[False] if len(codes[False]) > 2 else np.concatenate([*codes.values()])).astype(
        float
    )
    centre = usual.mean(axis=0)
    directions = np.linalg.eigh((usual - centre).T @ (usual - centre))[1][:, :-3:-1]
    spread = ((usual - centre) @ directions).std(axis=0) + 1e-9
    for flagged, style in {False: (GREY, 4, "Passed"), True: (COLOURS[0], 10, "Flagged")}.items():
        # asinh compresses large distances. Otherwise the normal events would shrink to a dot.
        x, y = np.arcsinh((codes[flagged] - centre) @ directions / spread / 2).T
        axes.scatter(
            x, y, style[1], style[0], alpha=0.7, linewidths=0, label=f"{style[2]} (sample)"
        )
    axes.set(xticks=[], yticks=[], xlabel="First principal axis", ylabel="Second principal axis")


def _workload(axes: Axes, judgements: Mapping[str, Judgement]) -> None:
    for (name, each), colour in zip(judgements.items(), COLOURS, strict=False):
        scores, caught = np.sort(each.score[~each.seen]), np.sort(each.score[each.unseen])[::-1]
        flagged = len(scores) - np.searchsorted(scores, caught)
        recall = np.arange(len(caught) + 1) / len(caught)
        axes.step([1, *flagged, len(scores)], [*recall, 1], where="post", color=colour, label=name)
    axes.set(xscale="log", ylim=(-0.02, 1.03), ylabel="Recall on unseen bans")
    axes.set(xlabel="Entities reviewed, highest score first")
    axes.xaxis.set_major_formatter("{x:,.0f}")


def _precision_recall(axes: Axes, judgements: Mapping[str, Judgement]) -> None:
    for (name, each), colour in zip(judgements.items(), COLOURS, strict=False):
        ranking = Ranking.of(each.unseen[~each.seen], each.score[~each.seen])
        _, steps = np.unique(ranking.caught, return_index=True)
        label = f"{name}: average precision {ranking.average_precision:.2f}"
        points = ranking.recall[steps], ranking.precision[steps]
        axes.plot(
            np.append(0, points[0]), np.append(points[1][0], points[1]), color=colour, label=label
        )
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.03))


def reconstruction_images(observed: Matrix, expected: Matrix, shape: Shape) -> Sequence[str]:
    """Return data URLs of the input, its reconstruction and the error between them."""
    channels = 3 if shape[0] == 3 else 1
    seen, rebuilt = (
        np.moveaxis(row.reshape(shape)[:channels], 0, -1).astype(float)
        for row in (observed, expected)
    )
    seen = np.where(np.isnan(seen), rebuilt, seen)
    low, high = min(seen.min(), rebuilt.min()), max(seen.max(), rebuilt.max())
    seen, rebuilt = ((each - low) / (high - low or 1) for each in (seen, rebuilt))
    urls = []
    for pixels, colours in [
        (seen, "gray"),
        (rebuilt, "gray"),
        (np.abs(seen - rebuilt).mean(-1, keepdims=True), "magma"),
    ]:
        picture = io.BytesIO()
        pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
        image.imsave(picture, pixels, 0, 1, colours, "png", metadata={"Software": None})  # type: ignore[dict-item]
        urls.append(_data_url(picture))
    return urls


def _first(outcomes: Outcomes) -> Outcome:
    return next(iter(outcomes.values()))


def _data_url(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"

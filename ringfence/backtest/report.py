"""One HTML page that needs nothing else, and runs no script."""

from collections.abc import Sequence

import jinja2

from ringfence import display
from ringfence.backtest.charts import Outcomes, charts, image_triple
from ringfence.backtest.outcome import Outcome
from ringfence_core.detector.model import Model
from ringfence_schemas.batch import as_float32
from ringfence_schemas.messages import Alert

BUDGETS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)


def render(file_name: str, outcomes: Outcomes) -> str:
    """The first outcome is the model under test, and a second one what it is compared with."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ringfence.backtest", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = (
        display.clock,
        display.describe_reason,
        display.feature_name,
        display.number,
        display.printable,
    )
    environment.filters |= {function.__name__: function for function in shown}
    environment.filters["count"] = "{:,}".format
    environment.globals |= {"pictures": _pictures, "at_budgets": _at_budgets}
    template = environment.get_template("report.html")
    return template.render(file_name=file_name, outcomes=outcomes, charts=list(charts(outcomes)))


def _pictures(alert: Alert, model: Model) -> Sequence[str]:
    if not (shape := model.blueprint.shape):
        return []
    features = alert.features
    row = as_float32(list(features.values()) if isinstance(features, dict) else features)
    return image_triple(row, model.expected(row[None])[0], shape)


def _at_budgets(outcome: Outcome) -> list[tuple[float, int, int]]:
    """For each alert rate: the anomalies caught, and the false alerts."""
    assert outcome.labels is not None
    p_values, labels = 10.0**-outcome.score, outcome.labels
    return [
        (rate, int((p_values[labels] < rate).sum()), int((p_values[~labels] < rate).sum()))
        for rate in sorted({*BUDGETS, outcome.model.alert_rate})
    ]

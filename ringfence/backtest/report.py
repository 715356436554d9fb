"""Renders the backtest report as one self-contained HTML page with no scripts."""

from collections.abc import Sequence

import jinja2

from ringfence import display
from ringfence.backtest import wording
from ringfence.backtest.charts import charts, reconstruction_images
from ringfence.backtest.judgement import Findings
from ringfence.backtest.outcome import Outcomes
from ringfence_core.detector.model import Model
from ringfence_core.verdicts.ledger import example_rows
from ringfence_schemas.messages import Alert
from ringfence_schemas.text import feature_name, format_number, format_time, printable

ALERT_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)


def render(file_name: str, outcomes: Outcomes, findings: Findings) -> str:
    """The first outcome is from the model under test. A second, if given, is compared with it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ringfence.backtest", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        format_time,
        display.describe_reason,
        feature_name,
        format_number,
        printable,
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["count"] = "{:,}".format
    environment.globals |= {"pictures": _pictures, "wording": wording, "alert_rates": ALERT_RATES}
    template = environment.get_template("report.html")
    drawn = list(charts(outcomes, findings))
    return template.render(file_name=file_name, outcomes=outcomes, findings=findings, charts=drawn)


def _pictures(alert: Alert, model: Model) -> Sequence[str]:
    if not (shape := model.blueprint.shape):
        return []
    (row,) = example_rows([alert.features], model.layout)
    return reconstruction_images(row, model.expected(row[None])[0], shape)

from ringfence_core.kafka import connect
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback


def feedback_of(settings: Settings) -> Feedback:
    """A deployment's alerts and verdicts."""
    return Feedback(connect(settings.connection), settings.feedback_topic, settings.anomalies_topic)

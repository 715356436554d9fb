from ringfence_trainer.feedback import Feedback
from ringfence_worker.kafka import connect
from ringfence_worker.settings import Settings


def feedback_of(settings: Settings) -> Feedback:
    """A deployment's alerts and verdicts."""
    return Feedback(connect(settings.connection), settings.feedback_topic, settings.anomalies_topic)

"""Every setting, defined once. Each is a RINGFENCE_* variable, a line of .env and a flag."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ringfence_schemas.wire import Format
from ringfence_worker.detector import DEFAULT_ALERT_RATE, DeviceName
from ringfence_worker.kafka.interface import ClientName, Connection

PREFIX = "RINGFENCE_"
UNITS = ("seconds", "minutes", "hours", "days", "weeks")


def parse_duration(text: object) -> timedelta:
    """`90s`, `15m`, `24h`, `24 hours` or `7d`."""
    if isinstance(text, timedelta):
        return text
    if match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([a-z]+)", str(text).strip().lower()):
        for unit in UNITS:
            if unit.startswith(match[2]):
                return timedelta(**{unit: float(match[1])})
    raise ValueError("give a number and a unit, such as 90s, 15m, 24h or 7d")


Duration = Annotated[timedelta, BeforeValidator(parse_duration), Field(gt=timedelta(0))]
Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file=".env",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    bootstrap_servers: str = "127.0.0.1:9092"
    """Kafka brokers, as host:port with commas between them."""
    kafka_client: ClientName = "auto"
    """The Kafka client. `auto` takes confluent-kafka when it is installed."""
    kafka_api_version: Annotated[str, Field(pattern=r"^\d+(\.\d+)+$")] | None = None
    """The broker's version, where kafka-python cannot work it out: 2.3 for the embedded one."""

    input_topic: Topic = "inputs"
    """The topic of events."""
    scores_topic: Topic = "scores"
    """The topic that gets a result for every event."""
    anomalies_topic: Topic = "anomalies"
    """The topic of alerts."""
    dead_letter_topic: Topic = "dead-letters"
    """The topic of records that cannot be scored."""
    feedback_topic: Topic = "feedback"
    """The topic of analysts' verdicts."""

    store: str = "models"
    """The model store: a folder or a URL."""
    device: DeviceName = "auto"
    """Where the networks run. `auto` takes a CUDA GPU when there is one."""
    alert_rate: float = Field(DEFAULT_ALERT_RATE, gt=0, lt=1)
    """The share of normal events that alert."""

    group_id: str = "ringfence"
    """The workers' consumer group."""
    output_format: Format = Format.MSGPACK
    """The encoding of results and alerts."""
    result_blocks: bool = False
    """Publish results as unkeyed blocks of columns, not one a record."""
    result_codes: bool = False
    """Add the autoencoder's codes to each result."""
    batch_size: int = Field(10_000, ge=1)
    """A micro-batch closes at this many records."""
    batch_wait_ms: float = Field(2, ge=0, le=60_000)
    """A micro-batch closes this long after its first record."""
    threads: int = Field(1, ge=1)
    """The CPU threads that a worker gives torch."""
    session_timeout: Duration = Field("10s")  # type: ignore[assignment]
    """How long the group waits for a silent worker before it moves its partitions."""
    delivery_timeout: Duration = Field("60s")  # type: ignore[assignment]
    """How long a record may take to be confirmed."""

    window: Duration = Field("24h")  # type: ignore[assignment]
    """How much recent traffic the trainer reads."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        if len(set(self.topics)) < len(self.topics):
            raise ValueError("each of the topic settings needs a topic of its own")
        return self

    @property
    def topics(self) -> list[str]:
        return [value for name, value in self if name.endswith("_topic")]

    @property
    def connection(self) -> Connection:
        return Connection(
            self.bootstrap_servers,
            self.kafka_client,
            self.kafka_api_version,
            self.session_timeout.total_seconds(),
            self.delivery_timeout.total_seconds(),
        )

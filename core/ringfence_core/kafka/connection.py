"""The settings for connecting to a cluster, in a form that both Kafka clients accept."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ringfence_schemas.errors import RingfenceError

ClientName = Literal["auto", "kafka-python", "confluent"]
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
Option = bool | int | float | str

# Users may not set these, because delivery, ordering or partitioning depends on them. The set
# covers both clients' names, with dots in place of underscores.
RESERVED_OPTIONS = {
    "acks",
    "request.required.acks",
    "enable.idempotence",
    "enable.auto.commit",
    "auto.commit.enable",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "auto.offset.reset",
    "isolation.level",
    "group.id",
    "group.protocol",
    "partition.assignment.strategy",
    "partitioner",
    "transactional.id",
    "delivery.report.only.error",
    "queue.buffering.max.messages",
    "queue.buffering.max.kbytes",
    "delivery.timeout.ms",
    "message.timeout.ms",
}


@dataclass(frozen=True)
class Security:
    protocol: SecurityProtocol = "PLAINTEXT"
    mechanism: SaslMechanism = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password: str | None = field(default=None, repr=False)
    token_url: str | None = field(default=None, repr=False)
    token_parameters: Mapping[str, str] = field(default_factory=dict)
    extensions: Mapping[str, str] = field(default_factory=dict)
    aws_region: str | None = None


@dataclass(frozen=True)
class Connection:
    bootstrap_servers: str
    client: ClientName = "auto"
    api_version: str | None = None
    session_timeout: float = 10
    delivery_timeout: float = 60
    security: Security = Security()
    options: Mapping[str, Option] = field(default_factory=dict, repr=False)
    """Extra options, which are passed to the client unchanged."""

    def __post_init__(self) -> None:
        normalised = {name.replace("_", ".").removeprefix("topic.") for name in self.options}
        reject_options(normalised & RESERVED_OPTIONS, "would break the delivery guarantee")
        reject_options(normalised & {"security.protocol"}, "have a setting of their own")


def reject_options(names: Collection[str], reason: str) -> None:
    if names:
        raise RingfenceError(f"these client options {reason}: {', '.join(sorted(names))}")

"""Every setting, defined once. Each is a RINGFENCE_* variable, a line of .env and a flag."""

import json
import re
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    Json,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ringfence_core.detector import DEFAULT_ALERT_RATE, DeviceName
from ringfence_core.kafka.connection import (
    ClientName,
    Connection,
    Option,
    SaslMechanism,
    Security,
    SecurityProtocol,
)
from ringfence_schemas.limits import MAX_CARRIED_FIELDS
from ringfence_schemas.names import Roles
from ringfence_schemas.wire import OutputFormat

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


def _not_zero(duration: timedelta) -> timedelta:
    if duration <= timedelta(0):
        raise ValueError("give a time longer than zero")
    return duration


def _matching(pattern: str, advice: str) -> BeforeValidator:
    """Match a pattern. A failure shows `advice`, where pydantic would show the pattern itself."""

    def check(value: object) -> object:
        if isinstance(value, str) and not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return BeforeValidator(check)


Duration = Annotated[timedelta, BeforeValidator(parse_duration), AfterValidator(_not_zero)]
Topic = Annotated[str, _matching(r"[A-Za-z0-9._-]{1,249}", "use letters, digits, '.', '_' and '-'")]
BROKER = r" *(\w+://)?([\w.-]+|\[[\w:.%]+\])(:\d{1,5})? *"
Brokers = Annotated[
    str, _matching(f"{BROKER}(,{BROKER})*,?", "give host:port, with commas between")
]
Version = Annotated[str, _matching(r"\d+(\.\d+)+", "give a version such as 2.3")]
TimeOfDay = Annotated[time, _matching(r"\d\d:\d\d.*", "give a time such as 03:00")]
URL = _matching(r"https?://[^\s/]\S*", "give a URL that starts with https:// or http://")
Role = Literal["viewer", "analyst", "admin"]
DEFAULT_ROLES = json.dumps({f"ringfence-{role}": role for role in get_args(Role)})
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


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

    bootstrap_servers: Brokers = "127.0.0.1:9092"
    """Kafka brokers, as host:port with commas between them."""
    kafka_client: ClientName = "auto"
    """The Kafka client. `auto` takes confluent-kafka when it is installed."""
    kafka_api_version: Version | None = None
    """The broker's version, where kafka-python cannot work it out: 2.3 for the embedded one."""
    kafka_options: Annotated[Json[dict[str, Option]], NoDecode] = Field("{}", repr=False)  # type: ignore[arg-type]
    """More options for the client, as a JSON object in its own spelling."""

    security_protocol: Annotated[SecurityProtocol, BeforeValidator(str.upper)] = "PLAINTEXT"
    """PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. Certificates and host names are verified."""
    sasl_mechanism: Annotated[SaslMechanism, BeforeValidator(str.upper)] = "PLAIN"
    """PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."""
    sasl_username: str | None = None
    """The SASL user or, for OAUTHBEARER, the client id."""
    sasl_password: SecretStr | None = None
    """That user's password, or the client secret."""
    sasl_password_file: FilePath | None = None
    """A file that holds the password."""
    sasl_token_url: Annotated[SecretStr, URL] | None = None
    """For OAUTHBEARER, the OpenID Connect provider's token endpoint."""
    sasl_token_parameters: Annotated[Json[dict[str, str]], NoDecode] = Field("{}")  # type: ignore[arg-type]
    """What else to ask that endpoint for, such as `scope` or `audience`, as a JSON object."""
    sasl_extensions: Annotated[Json[dict[str, str]], NoDecode] = Field("{}")  # type: ignore[arg-type]
    """What to send to the brokers with the token, such as `logicalCluster`, as a JSON object."""
    sasl_aws_region: str | None = None
    """For AWS_MSK_IAM, the cluster's region, if the brokers' names do not hold it."""
    ssl_ca_file: FilePath | None = None
    """The authorities to trust, as PEM. By default, the system's."""
    ssl_certificate_file: FilePath | None = None
    """This client's certificate for mutual TLS, as PEM."""
    ssl_key_file: FilePath | None = None
    """That certificate's key, as PEM."""
    ssl_key_password_file: FilePath | None = None
    """A file that holds the key's password."""

    schema_registry_url: Annotated[SecretStr, URL] | None = None
    """A schema registry, for Avro, Protobuf and JSON Schema in Confluent's wire format."""
    schema_registry_username: str | None = None
    """The user, or the API key, for basic authentication there."""
    schema_registry_password: SecretStr | None = None
    """That user's password."""
    schema_registry_options: Annotated[Json[dict[str, Option]], NoDecode] = Field("{}", repr=False)  # type: ignore[arg-type]
    """More options for confluent-kafka's registry client, such as TLS or OAuth, as JSON."""

    id_field: str | None = None
    """The field or column with each event's id, if its name does not tell."""
    entity_field: str | None = None
    """The field or column with the entity, if its name does not tell."""
    time_field: str | None = None
    """The field or column with the time, or a date's and a time's with a comma between them."""
    ignore_fields: str | None = None
    """Fields or columns that are not features, with commas between them."""
    feature_fields: str | None = None
    """Fields or columns that are features, whatever their names and values suggest."""
    carry_fields: str | None = None
    """Fields or columns to copy into results, alerts and cases. They are not features."""
    segment_by: str | None = None
    """The fields or columns that name an event's segment, such as `server,class`."""
    absent_is_zero: bool | None = None
    """Read a feature that an event leaves out as zero. By default, the trainer works it out."""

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
    cooldown_topic: Topic = "cooldowns"
    """The topic where workers keep the state of cooldowns, if they are on."""
    cases_topic: Topic = "cases"
    """The topic of new cases, and of each change of a case."""
    shadow_topic: Topic = "shadow-reports"
    """The topic where workers report on a shadow model, while there is one."""

    store: str = "models"
    """The model store: a folder or a URL."""
    device: DeviceName = "auto"
    """Where the networks run. `auto` takes a CUDA GPU when there is one."""
    alert_rate: float = Field(DEFAULT_ALERT_RATE, gt=0, lt=1)
    """The share of normal events that alert."""

    group_id: str = "ringfence"
    """The workers' consumer group."""
    output_format: OutputFormat = OutputFormat.MSGPACK
    """The encoding of results, alerts and cases. `avro` needs a schema registry."""
    result_blocks: bool = False
    """Publish results as unkeyed blocks of columns, not one a record."""
    result_codes: bool = False
    """Add the autoencoder's codes to each result."""
    exactly_once: bool = False
    """Publish and commit each batch in one Kafka transaction."""
    cooldown: Duration | None = None
    """After an entity's alert, fold its repeats for this long into a count on its next one."""
    cooldown_replays: bool = False
    """Let replayed events start cooldowns and be folded by them."""
    batch_size: int = Field(25_000, ge=1)
    """A micro-batch closes at this many records, or sooner if they are wide or blocks."""
    batch_wait_ms: float = Field(2, ge=0, le=60_000)
    """A micro-batch closes this long after its first record."""
    threads: int = Field(1, ge=1)
    """The CPU threads that a command gives torch."""
    session_timeout: Duration = Field("10s")  # type: ignore[assignment]
    """How long the group waits for a silent worker before it moves its partitions."""
    delivery_timeout: Duration = Field("60s")  # type: ignore[assignment]
    """How long a record may take to be confirmed."""
    give_up_after: Duration = Field("15m")  # type: ignore[assignment]
    """A worker that has made no progress for this long exits with the cause."""
    metrics_host: str = "127.0.0.1"
    """The address of /metrics, /livez and /readyz. `::` is every address, in IPv6 too."""
    metrics_port: int = Field(9464, ge=0, le=65_535)
    """Their port. 0 takes any free one."""

    window: Duration = Field("24h")  # type: ignore[assignment]
    """How much recent traffic the trainer reads."""
    train_at: TimeOfDay | None = None
    """Keep the trainer running, and refit each day at this time (03:00, in UTC)."""
    appeal_period: Duration = Field("90d")  # type: ignore[assignment]
    """Pruning keeps every version that served within this time."""

    database_url: SecretStr = Field("sqlite:///ringfence.db")  # type: ignore[assignment]
    """The database of evidence and cases: a SQLite file, or postgresql://USER:PASSWORD@HOST/NAME."""
    case_rate: float = Field(0.01, gt=0, lt=1)
    """The bar for a case: this share of equally active, undecided entities is over it."""
    cleared_for: Duration = Field("30d")  # type: ignore[assignment]
    """How long a verdict of normal keeps an entity out of the queue and mutes its alerts."""
    retention: Duration = Field("90d")  # type: ignore[assignment]
    """The database drops a profile that has had no event for this long, unless it has a verdict."""

    console_host: str = "127.0.0.1"
    """The address that the console listens on."""
    console_port: int = Field(8464, ge=0, le=65_535)
    """Its port. 0 takes any free one."""
    console_url: Annotated[str, URL] | None = None
    """The address by which browsers reach the console, unless that is localhost."""
    console_token: SecretStr | None = None
    """A token with an admin's rights. Without it and `OIDC_ISSUER`, the console makes one up."""
    oidc_issuer: Annotated[str, URL] | None = None
    """The OpenID Connect provider that people sign in with."""
    oidc_client_id: str | None = None
    """The console's client id there."""
    oidc_client_secret: SecretStr | None = None
    """That client's secret."""
    oidc_scopes: str = "openid profile email"
    """The scopes to ask for. Some providers need `groups` too."""
    oidc_roles_claim: str = "groups"
    """The claim that lists a person's groups or roles. Dots lead into a nested one."""
    oidc_roles: Annotated[Json[dict[str, Role]], NoDecode] = Field(DEFAULT_ROLES)  # type: ignore[arg-type]
    """The role that each value of that claim gives, as a JSON object."""
    webhook_url: Annotated[SecretStr, URL] | None = None
    """Where the console sends verdicts, reversals and new cases."""
    webhook_secret: SecretStr | None = None
    """The key that signs them: `whsec_` and at least 24 random bytes in base64."""
    slack_url: Annotated[SecretStr, URL] | None = None
    """A Slack incoming webhook, which gets a digest."""
    slack_interval: Duration = Field("1h")  # type: ignore[assignment]
    """The least time between two digests."""

    log_level: LogLevel = "info"
    """The lowest level that is logged."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        topic, uses = Counter(topic for _, topic in self._topics).most_common(1)[0]
        if uses > 1:
            sharing = [PREFIX + name.upper() for name, value in self._topics if value == topic]
            raise ValueError(f"{' and '.join(sharing)} each need a topic of their own")
        self._check_security()
        if bool(self.oidc_issuer) != bool(self.oidc_client_id):
            raise ValueError("OIDC_ISSUER and OIDC_CLIENT_ID go together")
        if self.webhook_url and not self.webhook_secret:
            raise ValueError("WEBHOOK_URL needs a WEBHOOK_SECRET")
        if bool(self.schema_registry_username) != bool(self.schema_registry_password):
            raise ValueError("SCHEMA_REGISTRY_USERNAME and SCHEMA_REGISTRY_PASSWORD go together")
        if self.output_format is OutputFormat.AVRO and not self.schema_registry_url:
            raise ValueError("OUTPUT_FORMAT=avro needs a SCHEMA_REGISTRY_URL")
        if len(self.roles.carry) > MAX_CARRIED_FIELDS:
            raise ValueError(f"CARRY_FIELDS can name at most {MAX_CARRIED_FIELDS} fields")
        return self

    def _check_security(self) -> None:
        # Credentials that were silently left unused would leave the connection unsecured.
        password, protocol = self.sasl_password or self.sasl_password_file, self.security_protocol
        if self.sasl_mechanism == "AWS_MSK_IAM":
            if protocol != "SASL_SSL" or self.sasl_username or password:
                raise ValueError("AWS_MSK_IAM needs the protocol SASL_SSL, and no user or password")
            if not self._aws_region:
                raise ValueError("the brokers' names hold no AWS region: set SASL_AWS_REGION")
        elif not bool(self.sasl_username) == bool(password) == ("SASL" in protocol):
            raise ValueError("a SASL user, a password and a SASL_* security protocol go together")
        is_oauth = self.sasl_mechanism == "OAUTHBEARER"
        if is_oauth != bool(self.sasl_token_url) or (is_oauth and not password):
            raise ValueError("OAUTHBEARER, SASL_TOKEN_URL, a client id and its secret go together")
        if (self.ssl_ca_file or self.ssl_certificate_file) and "SSL" not in protocol:
            raise ValueError("certificates need the security protocol SSL or SASL_SSL")

    @property
    def _aws_region(self) -> str | None:
        named = re.search(r"\.kafka(?:-serverless)?\.([\w-]+)\.amazonaws\.", self.bootstrap_servers)
        return self.sasl_aws_region or (named[1] if named else None)

    @property
    def topics(self) -> list[str]:
        """The topics that a worker always uses."""
        return [
            topic for name, topic in self._topics if name not in ("cases_topic", "shadow_topic")
        ]

    @property
    def roles(self) -> Roles:
        return Roles(
            self.id_field,
            self.entity_field,
            self.time_field,
            ignore=_names(self.ignore_fields),
            feature=_names(self.feature_fields),
            carry=_names(self.carry_fields),
            segment_by=_names(self.segment_by),
            absent_is_zero=self.absent_is_zero,
        )

    @property
    def registry_options(self) -> dict[str, Option]:
        if not self.schema_registry_url:
            return {}
        options: dict[str, Option] = {"url": self.schema_registry_url.get_secret_value()}
        if password := self.schema_registry_password:
            user_info = f"{self.schema_registry_username}:{password.get_secret_value()}"
            options["basic.auth.user.info"] = user_info
        return options | self.schema_registry_options

    @property
    def cases_group(self) -> str:
        return f"{self.group_id}-cases"

    @property
    def cleared_since(self) -> int:
        """A verdict of normal from before this time, in epoch milliseconds, has expired."""
        return int(1000 * (datetime.now(UTC).timestamp() - self.cleared_for.total_seconds()))

    @property
    def _topics(self) -> list[tuple[str, str]]:
        unused = () if self.cooldown else ("cooldown_topic",)
        return [(n, topic) for n, topic in self if n.endswith("_topic") and n not in unused]

    @property
    def connection(self) -> Connection:
        security = Security(
            self.security_protocol,
            self.sasl_mechanism,
            self.sasl_username,
            self.sasl_password.get_secret_value()
            if self.sasl_password
            else _secret(self.sasl_password_file),
            self.ssl_ca_file,
            self.ssl_certificate_file,
            self.ssl_key_file,
            _secret(self.ssl_key_password_file),
            self.sasl_token_url.get_secret_value() if self.sasl_token_url else None,
            self.sasl_token_parameters,
            self.sasl_extensions,
            self._aws_region,
        )
        return Connection(
            self.bootstrap_servers,
            self.kafka_client,
            self.kafka_api_version,
            self.session_timeout.total_seconds(),
            self.delivery_timeout.total_seconds(),
            security,
            self.kafka_options,
        )


def _secret(file: Path | None) -> str | None:
    return file.read_text(encoding="utf-8").rstrip("\r\n") if file else None


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (listed or "").split(",") if name.strip())

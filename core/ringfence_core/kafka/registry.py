"""A client of Confluent's schema registry. It needs the extra `registry`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ringfence_core.kafka.interface import KafkaError, PermanentKafkaError
from ringfence_schemas.decoding.confluent_format import Schema
from ringfence_schemas.errors import RingfenceError

# Only this code means that the id is unknown. A 404 alone may come from a proxy, or a wrong URL.
SCHEMA_NOT_FOUND = 40403
# The statuses with which a registry refuses a schema as incompatible or invalid.
REFUSED = 409, 422
# The caller tries again by itself, and meanwhile answers its probes.
CLIENT_DEFAULTS = {"timeout": 5, "max.retries": 0}

Answer = TypeVar("Answer")


class RegistryError(KafkaError):
    """The registry did not answer. `retry` asks again, and raises this if it still does not."""

    def __init__(self, message: str, retry: Callable[[], object]) -> None:
        super().__init__(message)
        self.retry = retry


class SchemaRegistry:
    def __init__(self, options: Mapping[str, object]) -> None:
        try:
            import fastavro  # noqa: F401 - so that a missing library stops the start, not a batch
            import google.protobuf  # noqa: F401
            from confluent_kafka import schema_registry
        except ImportError:
            raise RingfenceError.missing_extra("a schema registry", "registry") from None
        self._library: Any = schema_registry
        try:
            self._client = self._library.SchemaRegistryClient({**CLIENT_DEFAULTS, **options})
        except (ValueError, TypeError, OSError) as error:
            raise RingfenceError(f"the schema registry's settings are wrong: {error}") from None

    def schema(self, schema_id: int) -> Schema | None:
        def fetch() -> Schema | None:
            try:
                # The format applies to Protobuf alone, which is otherwise sent as source text.
                found = self._client.get_schema(schema_id, fmt="serialized")
            except self._library.SchemaRegistryError as error:
                if error.error_code == SCHEMA_NOT_FOUND:
                    return None
                raise
            kind = found.schema_type or "AVRO"
            return Schema(kind, found.schema_str, {} if kind == "JSON" else self._needs(found, {}))

        # A registry answers an id that is no int32 with another error than "not found".
        return self._ask(fetch) if 0 < schema_id < 2**31 else None

    def register(self, subject: str, avro_schema: str) -> int:
        schema = self._library.Schema(avro_schema, "AVRO")
        return int(self._ask(lambda: self._client.register_schema(subject, schema)))

    def _needs(self, schema: Any, texts: dict[str, str]) -> dict[str, str]:
        for each in schema.references or ():
            if each.name not in texts:
                needed = self._client.get_version(each.subject, each.version, True, "serialized")
                self._needs(needed.schema, texts)
                texts[each.name] = needed.schema.schema_str
        return texts

    def _ask(self, request: Callable[[], Answer]) -> Answer:
        try:
            return request()
        # Whatever went wrong, it says nothing against the record, which must not be given up.
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:300]
            if getattr(error, "http_status_code", None) in REFUSED:
                raise PermanentKafkaError(f"the schema registry refused: {cause}") from None
            message = f"the schema registry did not answer: {cause}"
            raise RegistryError(message, lambda: self._ask(request)) from None

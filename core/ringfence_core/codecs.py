"""Makes the decoder and the encoders that the settings ask for."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ringfence_core.kafka.registry import SchemaRegistry
from ringfence_core.settings import Settings
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.names import Roles
from ringfence_schemas.wire import OutputFormat

Encoder = Callable[[object], bytes]


def decoder_for(settings: Settings, roles: Roles | None = None) -> Decoder:
    return Decoder(roles or settings.roles, registry_for(settings))


def encoder_for(settings: Settings, topic: str, kind: type) -> Encoder:
    """With Avro, this asks the registry."""
    registry = registry_for(settings)
    if not (registry and settings.output_format is OutputFormat.AVRO):
        return settings.output_format.encoder
    from ringfence_schemas.avro_output import avro_encoder

    return avro_encoder(kind, topic, registry)


def registry_for(settings: Settings) -> SchemaRegistry | None:
    options = settings.registry_options
    return _registry(*options.items()) if options else None


@cache
def _registry(*options: tuple[str, Any]) -> SchemaRegistry:
    """One client serves the whole process, so each schema is fetched once."""
    return SchemaRegistry(dict(options))

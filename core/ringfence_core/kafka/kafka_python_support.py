"""Helpers for kafka-python: error classification, and TLS and SASL configuration."""

import logging
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from ringfence_core.kafka.connection import Security
from ringfence_core.kafka.interface import (
    REQUEST_SECONDS,
    Bookmark,
    KafkaError,
    PermanentKafkaError,
)
from ringfence_core.kafka.tokens import Tokens

REQUEST_MS = 1000 * REQUEST_SECONDS
PERMANENT_ERRORS = (
    errors.AuthorizationError,
    errors.InvalidRecordError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.KafkaConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
)


@contextmanager
def translate_errors(action: str) -> Iterator[None]:
    try:
        yield
    except PERMANENT_ERRORS as error:
        raise PermanentKafkaError(f"could not {action}: {error}") from None
    except (errors.KafkaError, TimeoutError) as error:
        raise KafkaError(f"could not {action}: {str(error) or 'timed out'}") from None


class BootstrapFailures(logging.Handler):
    """Collects the causes of a failed connection. The client logs them, but raises a timeout."""

    def __enter__(self) -> Self:
        self._causes: list[Exception] = []
        logging.getLogger("kafka").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("kafka").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception):
                self._causes += [argument, *(a for a in argument.args if isinstance(a, Exception))]

    def raise_permanent(self) -> None:
        for cause in self._causes:
            if isinstance(cause, PERMANENT_ERRORS):
                raise cause
            # Only the text distinguishes a certificate error from a dropped TLS connection.
            if "certificate" in str(cause):
                raise errors.KafkaConfigurationError(str(cause))


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, security: Security) -> None:
        self._tokens, self._security = tokens, security

    def token(self) -> str:
        try:
            return self._tokens.get().text
        except KafkaError as error:
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return dict(self._security.extensions)


def security_config(security: Security, tokens: Tokens | None) -> dict[str, object]:
    config: dict[str, object] = {"security_protocol": security.protocol}
    if "SSL" in security.protocol:
        config["ssl_context"] = _tls_context(security)
    if tokens:
        config["sasl_mechanism"] = "OAUTHBEARER"
        config["sasl_oauth_token_provider"] = _TokenProvider(tokens, security)
    elif security.username:
        config["sasl_mechanism"] = security.mechanism
        config["sasl_plain_username"] = security.username
        config["sasl_plain_password"] = security.password
    return config


def _tls_context(security: Security) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=security.ca_file)
        if security.certificate_file:
            # Given None, OpenSSL would prompt for a password on the terminal.
            password = security.key_password or ""
            context.load_cert_chain(security.certificate_file, security.key_file, password)
    except ssl.SSLError as error:
        fault = "a TLS certificate, the key or the key's password is wrong"
        raise PermanentKafkaError(f"{fault}: {error}") from None
    return context


def marked(topic: str, offsets: Mapping[int, Bookmark]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {
        TopicPartition(topic, p): OffsetAndMetadata(each.offset, each.metadata, each.epoch)
        for p, each in offsets.items()
    }

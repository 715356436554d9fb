"""Ringfence's messages and codecs. Nothing here imports torch or a Kafka client."""

from ringfence_schemas.messages import Alert, Result, ResultBlock
from ringfence_schemas.producer import encode_block, encode_event
from ringfence_schemas.wire import decode_alert, decode_results

__all__ = [
    "Alert",
    "Result",
    "ResultBlock",
    "decode_alert",
    "decode_results",
    "encode_block",
    "encode_event",
]

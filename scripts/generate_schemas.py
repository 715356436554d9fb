"""`make generate`: the JSON Schema files and the AsyncAPI document, from the message types."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from ringfence_core.settings import Settings
from ringfence_schemas.dead_letters import PREFIX
from ringfence_schemas.errors import Cause
from ringfence_schemas.messages import (
    SCHEMA_VERSION,
    Alert,
    Block,
    CaseChange,
    Event,
    Result,
    ResultBlock,
    Verdict,
)
from ringfence_schemas.records import REPLAY_HEADER
from ringfence_schemas.wire import OutputFormat

Schema = dict[str, Any]

FOLDER = Path(__file__).parents[1] / "schemas"
BIN = {"type": "string", "contentEncoding": "base64"}
"""How msgspec describes bytes."""
TEXT = {"type": "string"}
DIGITS = {"type": "string", "pattern": "^[0-9]+$"}
TRUE = {"const": "true"}

# For each topic's setting: what the worker and the trainer do with it, and its messages.
CHANNELS = {
    "input_topic": ("receive", ["event", "block"]),
    "scores_topic": ("send", ["result", "result-block"]),
    "anomalies_topic": ("send", ["alert"]),
    "dead_letter_topic": ("send", ["dead-letter"]),
    "feedback_topic": ("receive", ["verdict"]),
    "cases_topic": ("send", ["case-change"]),
}
HEADERS: dict[str, Schema] = {
    "event": {"properties": {REPLAY_HEADER: TRUE}},
    "block": {"properties": {REPLAY_HEADER: TRUE}},
    "alert": {
        "properties": {
            "content-type": {"enum": [f"application/{each}" for each in OutputFormat]},
            "schema-version": {"const": str(SCHEMA_VERSION)},
        },
        "required": ["content-type", "schema-version"],
    },
    "dead-letter": {
        "properties": {
            f"{PREFIX}cause": {"enum": list(Cause)},
            f"{PREFIX}detail": TEXT,
            f"{PREFIX}topic": TEXT,
            f"{PREFIX}partition": DIGITS,
            f"{PREFIX}offset": DIGITS,
            f"{PREFIX}row-count": DIGITS,
            f"{PREFIX}rows": {"type": "string", "pattern": "^[0-9]+(,[0-9]+)*$"},
            f"{PREFIX}truncated": TRUE,
            REPLAY_HEADER: TRUE,
        },
        "required": [PREFIX + name for name in ("cause", "detail", "topic", "partition", "offset")],
    },
}
# The rules that `Verdict.__post_init__` checks, which its field types cannot express.
VERDICT_RULES = [
    {
        "if": {"properties": {"label": {"const": "incident"}}},
        "then": {"required": ["period"], "properties": {"period": {"type": "array"}}},
    },
    {
        "if": {"properties": {"label": {"const": "anomalous"}}},
        "then": {"properties": {"period": {"type": "null"}}},
    },
]


def files() -> dict[Path, str]:
    kinds = Event, Block, Result, ResultBlock, Alert, Verdict, CaseChange
    payloads = {re.sub(r"\B([A-Z])", r"-\1", k.__name__).lower(): _schema(k) for k in kinds}
    payloads["verdict"]["allOf"] = VERDICT_RULES
    documents = {f"{name}.schema.json": schema for name, schema in payloads.items()}
    documents["asyncapi.json"] = _asyncapi(payloads)
    return {FOLDER / name: json.dumps(each, indent=2) + "\n" for name, each in documents.items()}


def _schema(kind: type) -> Schema:
    """A self-contained schema in draft 7, which AsyncAPI and most code generators read."""
    _, definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def convert(node: Any) -> Any:
        if isinstance(node, list):
            # A JSON string is never bin, so bin is left out of a union.
            return [convert(each) for each in node if each != BIN]
        if not isinstance(node, dict):
            return node
        if node == BIN:
            return {"type": "string", "format": "binary", "description": "MessagePack bin."}
        if "$ref" in node:
            return convert(definitions[node["$ref"]])
        converted = {key: convert(value) for key, value in node.items()}
        if "prefixItems" in converted:
            converted["items"] = converted.pop("prefixItems")
        return converted

    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **convert(definitions[kind.__name__]),
    }


def _asyncapi(payloads: dict[str, Schema]) -> Schema:
    messages: dict[str, Schema] = {
        name: {"summary": schema["description"], "payload": {"$ref": f"./{name}.schema.json"}}
        for name, schema in payloads.items()
    }
    messages["dead-letter"] = {
        "summary": "A refused record's original bytes.",
        "contentType": "application/octet-stream",
        "payload": {"type": "string", "format": "binary"},
    }
    for name, headers in HEADERS.items():
        messages[name]["headers"] = {"type": "object", **headers}
    channels, operations = {}, {}
    for setting, (action, names) in CHANNELS.items():
        field = Settings.model_fields[setting]
        topic = field.default
        channels[topic] = {
            "address": topic,
            "description": field.description,
            "messages": {name: {"$ref": f"#/components/messages/{name}"} for name in names},
        }
        channel = {"$ref": f"#/channels/{topic}"}
        operations[f"{action}-{topic}"] = {"action": action, "channel": channel}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Ringfence",
            "version": str(SCHEMA_VERSION),
            "description": "Messages are MessagePack maps or JSON objects, with the same fields."
            " Input blocks are MessagePack only. The topics' names are the settings' defaults.",
        },
        "defaultContentType": f"application/{Settings.model_fields['output_format'].default}",
        "channels": channels,
        "operations": operations,
        "components": {"messages": messages},
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)

"""Describes msgspec types in the OpenAPI document, which FastAPI does only for pydantic's."""

from typing import Any

import msgspec
from fastapi import FastAPI

_schemas: dict[str, Any] = {}


def returns(kind: Any) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    (schema,), named = msgspec.json.schema_components(
        [kind], ref_template="#/components/schemas/{name}"
    )
    _schemas.update(named)
    return {200: {"content": {"application/json": {"schema": schema}}}}


def complete_document(app: FastAPI) -> None:
    document = app.openapi()
    document["components"]["schemas"] |= _schemas
    app.openapi = lambda: document  # type: ignore[method-assign]

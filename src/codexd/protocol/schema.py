"""The whole contract as JSON Schema, made from the structs that the daemon itself decodes."""

import pkgutil
from importlib import import_module
from typing import Any

import msgspec

from codexd import __version__, protocol
from codexd.protocol import api, rpc
from codexd.protocol.events import Notification
from codexd.protocol.rpc import Code, Method


def methods() -> dict[str, Method[Any, Any]]:
    """Find every `Method` in this package's modules, by name."""
    found = {
        method.name: method
        for module in pkgutil.iter_modules(protocol.__path__)
        for method in vars(import_module(f"{protocol.__name__}.{module.name}")).values()
        if isinstance(method, Method)
    }
    return dict(sorted(found.items()))


def document() -> dict[str, Any]:
    known = methods().values()
    types = [Notification, *(kind for method in known for kind in (method.params, method.result))]
    (event, *schemas), definitions = msgspec.json.schema_components(types)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The codexd socket API",
        "version": __version__,
        "capabilities": api.CAPABILITIES,
        "methods": {
            method.name: {"summary": method.summary, "params": params, "result": result}
            for method, params, result in zip(known, schemas[::2], schemas[1::2], strict=True)
        },
        "notifications": {"event": {"params": event}},
        "errors": {code.name: code.value for code in Code},
        "limits": {
            "request_bytes": rpc.MAX_REQUEST_BYTES,
            "nesting": rpc.MAX_NESTING,
            "connections": rpc.MAX_CONNECTIONS,
        },
        "$defs": definitions,
    }

"""Our structs and calls, against the schema that Codex itself generates."""

import json
import re

import msgspec

from codexd.codex import failures, wire
from tests.support.world import CHECKOUT

OURS_ALONE = {"Message", "Camel", "Addressed", "Identified"}
SINGLE_FIELDS = {
    "InitializeResponse": "userAgent",
    "TurnStartResponse": "turn",
    "ItemStartedNotification": "item",
    "AgentMessageDeltaNotification": "delta",
    "TurnCompletedNotification": "turn",
    "AccountRateLimitsUpdatedNotification": "rateLimits",
    "ExperimentalFeatureListResponse": "data",
    "SkillsListResponse": "data",
    "ModelListResponse": "data",
    "ConfigReadResponse": "config",
    "ModelProviderCapabilitiesReadResponse": "imageGeneration",
}
"""Of these, codexd reads one field by its name."""


def properties(schema):
    variants = [*schema.get("oneOf", []), *schema.get("anyOf", [])]
    return {*schema.get("properties", {}), *(name for v in variants for name in properties(v))}


def test_they_are_in_step(world):
    out = world.base / "schema"
    world.run(
        "codex", "app-server", "generate-json-schema", "--experimental", "--out", out, check=0
    )
    definitions = json.loads((out / "codex_app_server_protocol.v2.schemas.json").read_text())[
        "definitions"
    ]
    definitions["DynamicToolCallParams"] = json.loads(
        (out / "DynamicToolCallParams.json").read_text()
    )
    definitions["InitializeResponse"] = json.loads((out / "v1/InitializeResponse.json").read_text())
    structs = {
        n: s for n, s in vars(wire).items() if isinstance(s, type) and issubclass(s, msgspec.Struct)
    }
    structs["Turn"] = structs.pop("TurnSummary")
    for name in structs.keys() - OURS_ALONE:
        fields = msgspec.structs.fields(structs[name])
        assert {field.encode_name for field in fields} <= properties(definitions[name]), name
        if "required" in definitions[name]:
            assert {f.encode_name for f in fields if f.required} <= {*definitions[name]["required"]}
    for name, field in SINGLE_FIELDS.items():
        assert field in definitions[name]["required"], name

    codes = json.dumps(definitions["CodexErrorInfo"])
    assert all(f'"{code}"' in codes for code in (*failures._BY_CODE, *failures._CARRY_A_STATUS))

    names = "ClientRequest", "ServerNotification", "ServerRequest"
    known = "".join((out / f"{name}.json").read_text() for name in names)
    source = "".join(path.read_text() for path in (CHECKOUT / "src/codexd").rglob("*.py"))
    used = set(
        re.findall(r'"((?:thread|turn|item|account|config|command|modelProvider)/[\w/]+)"', source)
    )
    assert len(used) > 15
    assert [method for method in used if f'"{method}"' not in known] == []

"""Working through findings: many at once, who has heard them, and which branches have them."""

from typing import Annotated

from msgspec import Meta, Struct

from codexd.protocol.api import AbsolutePath, ById, SessionId, Where
from codexd.protocol.findings import Finding
from codexd.protocol.rpc import Method, Params

MAX_IDS = 100_000


class FindingIds(Params):
    """Several findings, as the checkout at `path` has them."""

    ids: Annotated[list[str], Meta(min_length=1, max_length=MAX_IDS)]
    path: AbsolutePath


class DismissMany(FindingIds, kw_only=True):
    reason: Annotated[str, Meta(max_length=2000)]
    share: bool = False


class SendFindings(FindingIds, kw_only=True):
    """Findings for `session`, or else for the project's session that was heard from last."""

    session: SessionId | None = None


class Hearer(Struct):
    """A session that a finding is addressed to. `agent` names a subagent; `sent` is by a person."""

    session: str
    agent: str = ""
    heard: bool = False
    sent: bool = False


class Trail(Struct):
    """The finding was raised in `checkout`, which then had `commit` checked out."""

    checkout: str
    commit: str | None
    hearers: list[Hearer]


class Branches(Struct):
    """The ids that are open on each other local branch and not on the `current` one."""

    current: str | None = None
    elsewhere: dict[str, list[str]] = {}


DISMISS_MANY = Method(
    "findings.dismiss_many", DismissMany, list[Finding], "Dismiss several findings."
)
RESTORE_MANY = Method(
    "findings.restore_many", FindingIds, list[Finding], "Undo several dismissals."
)
SEND = Method("findings.send", SendFindings, Hearer, "Have an agent hear findings, even again.")
TRAIL = Method("findings.trail", ById, Trail, "Get where a finding came from, and who heard.")
BRANCHES = Method("findings.branches", Where, Branches, "Get what is open on other branches.")

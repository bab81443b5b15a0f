"""Roles in spaces."""

from enum import IntEnum


class Role(IntEnum):
    NONE = 0
    READER = 1
    EDITOR = 2


class Access:
    def __init__(self):
        self._roles: dict[tuple[str, str], Role] = {}

    def grant(self, user: str, space: str, role: Role) -> None:
        self._roles[user, space] = role

    def allows(self, user: str, space: str, role: Role) -> bool:
        return self._roles.get((user, space), Role.NONE) >= role

    def require(self, user: str, space: str, role: Role) -> None:
        if not self.allows(user, space, role):
            raise PermissionError("not allowed")

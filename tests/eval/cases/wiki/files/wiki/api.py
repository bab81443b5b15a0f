"""What a signed-in user can do."""

import re

from .access import Access, Role
from .store import Store

PAGE_SIZE = 20
REFERENCE = re.compile(r"\[\[(\d{1,9})\]\]")


class Api:
    def __init__(self, store: Store, access: Access):
        self._store = store
        self._access = access

    def create(self, user: str, space: str, title: str, body: str) -> int:
        self._access.require(user, space, Role.EDITOR)
        return self._store.add(space, title, body).id

    def read(self, user: str, page_id: int) -> str:
        page = self._store.get(page_id)
        self._access.require(user, page.space, Role.READER)
        return REFERENCE.sub(r"[page \1](/pages/\1)", page.body)

    def update(self, user: str, page_id: int, body: str) -> None:
        page = self._store.get(page_id)
        self._access.require(user, page.space, Role.EDITOR)
        page.body = body

    def listing(self, user: str, space: str, cursor: int = 0) -> dict:
        self._access.require(user, space, Role.READER)
        pages = self._store.scan(space, cursor, PAGE_SIZE)
        following = pages[-1].id if len(pages) == PAGE_SIZE else None
        return {"titles": [page.title for page in pages], "cursor": following}

    def share(self, user: str, page_id: int) -> str:
        page = self._store.get(page_id)
        self._access.require(user, page.space, Role.EDITOR)
        return self._store.add_link(page.id)

    def read_shared(self, slug: str) -> str | None:
        page = self._store.follow_link(slug)
        return page.body if page else None

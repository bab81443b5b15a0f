"""Pages and share links."""

import itertools
import secrets
import time
from dataclasses import dataclass


@dataclass
class Page:
    id: int
    space: str
    title: str
    body: str


class Store:
    def __init__(self, clock=time.time):
        self._clock = clock
        self._ids = itertools.count(1)
        self._pages: dict[int, Page] = {}
        self._links: dict[str, tuple[int, float]] = {}

    def add(self, space: str, title: str, body: str) -> Page:
        page = Page(next(self._ids), space, title, body)
        self._pages[page.id] = page
        return page

    def get(self, page_id: int) -> Page:
        return self._pages[page_id]

    def find(self, page_id: int) -> Page | None:
        return self._pages.get(page_id)

    def scan(self, space: str, after: int = 0, limit: int | None = None) -> list[Page]:
        pages = (page for page in self._pages.values() if page.space == space and page.id > after)
        return list(itertools.islice(pages, limit))

    def add_link(self, page_id: int, lifetime: float = 86_400) -> str:
        slug = secrets.token_urlsafe(16)
        self._links[slug] = (page_id, self._clock() + lifetime)
        return slug

    def follow_link(self, slug: str) -> Page | None:
        page_id, expires = self._links.get(slug, (0, 0))
        return self.find(page_id) if self._clock() < expires else None

"""When Enter is pressed, against a composer that can be made to misbehave."""

import anyio
import pytest

from codexd.jobs.chat import sending
from tests.jobs.chat.test_screen import MESSAGE, screen


class Composer:
    """Stands for the target and its tmux."""

    pane = "%1"

    def __init__(self, ignores, meanwhile):
        self.tmux, self._ignores, self._meanwhile = self, ignores, meanwhile
        self.shown, self.enters = screen(), 0

    async def screen(self):
        return self.shown

    async def paste(self, pane, text):
        self.shown = self._meanwhile or screen(typed=text)

    async def press_enter(self, pane):
        self.enters += 1
        if self.enters > self._ignores:
            self.shown = screen(title="⠴ project")


@pytest.mark.parametrize(
    ("ignores", "meanwhile", "enters", "taken"),
    [
        (0, None, 1, True),
        (1, None, 2, True),
        (9, None, 2, False),
        (0, screen(typed=f"{MESSAGE} and the user's words"), 0, False),
        (0, screen(typed=MESSAGE, title="[ ! ] Action Required"), 0, False),
    ],
)
def test_enter_is_pressed_at_most_twice_and_only_on_our_message(
    monkeypatch, ignores, meanwhile, enters, taken
):
    monkeypatch.setattr(sending, "_TO_SUBMIT", 0)
    monkeypatch.setattr(sending, "_BEFORE_ENTER", 0)
    composer = Composer(ignores, meanwhile)
    assert anyio.run(sending.submit, composer, MESSAGE) is taken
    assert composer.enters == enters

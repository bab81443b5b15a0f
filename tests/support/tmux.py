"""A private tmux server."""

import shlex

from tests.support.world import eventually


class Tmux:
    def __init__(self, world):
        self.world, self.socket = world, world.base / "tmux.sock"

    def __call__(self, *args, check=0):
        command = "tmux", "-u", "-f", "/dev/null", "-S", self.socket, *args
        return self.world.run(*command, check=check).stdout.rstrip("\n")

    def start(self, *command, cwd, width=120, height=40):
        """A new session that runs `command`. Returns its pane."""
        size = "-x", width, "-y", height
        shown = "-P", "-F", "#{pane_id}"
        return self("new-session", "-d", *size, *shown, "-c", cwd, shlex.join(map(str, command)))

    def screen(self, pane):
        return self("capture-pane", "-p", "-t", pane)

    def expect(self, pane, text):
        try:
            eventually(lambda: text in self.screen(pane))
        except AssertionError:
            raise AssertionError(f"{text!r} is not on screen:\n{self.screen(pane)}") from None

    def type(self, pane, text):
        self("send-keys", "-t", pane, "-l", text)
        self.expect(pane, text)
        self("send-keys", "-t", pane, "Enter")

    def close(self):
        self("kill-server", check=None)

import itertools
import os

import pytest

from codexd.lsp.buffers import Buffer

# The disk is written, or the editor's message about an open or a change is read. Then it saves.
CASES = {
    "a plain save": ("write:a open:a change:b write:b", "a"),
    "the change is read after the write": ("write:a open:a write:b change:b", "a"),
    "even the open is read after it": ("write:b open:a change:b", "a"),
    "opened with unsaved text": ("write:a open:b write:b", "a"),
    "a new file": ("open: change:a write:a", ""),
    "nothing changed": ("write:a open:a write:a", None),
    "reloaded, then edited": ("write:a open:a write:b change:b change:c write:c", "b"),
    "reloaded, then saved as it is": ("write:a open:a write:b change:b write:b", None),
    "seen half written": ("write:a open:a write: change:b write:b", "a"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_save_knows_the_text_that_it_replaced(tmp_path, name):
    (steps, before), file, clock = CASES[name], tmp_path / "a.py", itertools.count(1)
    for step, text in (step.split(":") for step in steps.split()):
        if step == "write":
            file.write_text(text)
            os.utime(file, (0, next(clock)))
        elif step == "open":
            buffer = Buffer(file.as_uri(), file, text)
        else:
            buffer.change(text)
    assert buffer.save() == before
    assert buffer.save() is None

"""What the Claude Code plugin costs a session in a project where codexd is off."""

import time
from functools import partial

from tests.benchmarks.tools import Row, fresh_world, medians, milliseconds
from tests.support import claude


def session(project):
    began = time.perf_counter()
    claude.headless(project)
    return time.perf_counter() - began


def rows():
    with fresh_world() as bare, fresh_world() as hooked:
        hooked.cli("install", "claude")
        without, beside = (world.project(marker=False) for world in (bare, hooked))
        took = medians(15, without=partial(session, without), beside=partial(session, beside))
        detail = f"{milliseconds(took['beside'])} against {milliseconds(took['without'])}"
        yield Row(
            "Plugin: `claude -p`, against none", took["beside"] / took["without"], "x", detail
        )
        ours, theirs = hooked.claude.sizes[-1], bare.claude.sizes[-1]
        detail = f"{ours - theirs} bytes more than {theirs}"
        yield Row("Plugin: a request, against none", ours / theirs, "x", detail)

        servers = []

        def measure(_):
            found = (p for p in hooked.processes() if "codexd.bridge" in p.info["cmdline"])
            servers.extend(process.memory_full_info().uss for process in found)
            return {"text": "Done."}

        hooked.claude.steps = [measure]
        claude.headless(beside)
        [private] = servers
        yield Row("Plugin: private memory of its MCP server", private / 1e6, "MB", "", 10)

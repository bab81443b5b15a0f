"""The real Gemini CLI, and a scripted model for it. CODEXD_TEST_GEMINI names the binary."""

import json
import os
import shutil

from tests.support.models import _Handler, _Server

BINARY = os.environ.get("CODEXD_TEST_GEMINI") or shutil.which("gemini")
_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "tools": {"useRipgrep": False},
    "model": {"name": "gemini-2.5-flash"},  # with none, another model is asked to choose one
}


def call(tool, **args):
    return {"functionCall": {"name": tool, "args": args}}


class Gemini(_Server):
    """Each streamed request takes the next of `steps`. `requests` holds each one's conversation."""

    def __init__(self, world):
        super().__init__(_GeminiHandler)
        self.steps = []
        (world.bin / "gemini").symlink_to(BINARY)
        (world.home / ".gemini").mkdir()
        settings = f"// Nothing leaves this machine.\n{json.dumps(_SETTINGS, indent=2)}\n"
        (world.home / ".gemini/settings.json").write_text(settings)
        world.env |= {
            "GEMINI_API_KEY": "dummy-gemini-key",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def headless(self, project, prompt="go"):
        return project.world.run("gemini", "--yolo", "-p", prompt, cwd=project.root, check=0)


class _GeminiHandler(_Handler):
    def do_POST(self):
        body, server = json.loads(self.body()), self.server
        if ":streamGenerateContent" not in self.path:
            self.send_error(404)
            return
        server.requests.append(json.dumps(body["contents"], ensure_ascii=False))
        part = server.steps.pop(0) if server.steps else {"text": "Done."}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
        self.begin("text/event-stream")
        chunk = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        self.wfile.write(f"data: {chunk}\n\n".encode())

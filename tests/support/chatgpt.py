"""The backend behind a ChatGPT login, on loopback. Codex speaks to it over TLS and WebSocket."""

import asyncio
import base64
import json
import socket
import ssl
import threading
import time
import uuid

import trustme
from aiohttp import web

from tests.support.models import Request, _item, flag_markers, step_for

WEEK = 7 * 24 * 60


def window(percent, minutes=300):
    """A quota window that resets when most of its length has passed."""
    reset = int(time.time()) + minutes * 50
    return {"used_percent": percent, "window_minutes": minutes, "reset_at": reset}


def refusal(primary, secondary, reached="rate_limit_reached"):
    """The step that refuses a turn for the account's usage."""
    headers = {"x-codex-rate-limit-reached-type": reached}
    for name, fields in {"primary": primary, "secondary": secondary}.items():
        headers |= {f"x-codex-{name}-{k.replace('_', '-')}": str(v) for k, v in fields.items()}
    return {"status": 429, "error": {"type": "usage_limit_reached"}, "headers": headers}


class ChatGpt:
    """It takes the place of a world's `CodexModel`, and plays the same scripts.

    `windows` and `credits` are reported with each answer, and by the free usage check. That check
    is not served while `allowed` is None. `requirements` is an enterprise plan's managed TOML.
    """

    def __init__(self, world):
        self.script, self.requests = flag_markers, []
        self.windows, self.credits, self.allowed, self.requirements = (), False, None, ""
        self._home, self._account, self._plan = world.home / ".codex", "", ""
        self.expired = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(str(world.base / "ca.pem"))
        self._closed = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(tls),), daemon=True)
        self._thread.start()
        world.env["CODEX_CA_CERTIFICATE"] = str(world.base / "ca.pem")
        world.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{self.url}/token"
        world.codex.close()
        world.codex = self
        world.codex_config()
        self.log_in()

    def config(self, provider=""):
        return (
            f'openai_base_url = "{self.url}/backend-api/codex"\n'
            f'chatgpt_base_url = "{self.url}/backend-api"\ncheck_for_update_on_startup = false\n'
            "analytics.enabled = false\nfeatures.plugins = false\nfeatures.apps = false\n"
        )

    def log_in(self, account="first", plan="plus"):
        """Write what `codex login` would."""
        self._account, self._plan = account, plan
        claims = {"chatgpt_plan_type": plan, "chatgpt_account_id": account}
        body = {
            "email": f"{account}@example.invalid",
            "exp": int(time.time()) + 864_000,
            "https://api.openai.com/auth": claims | {"chatgpt_user_id": account},
        }
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, body, "unsigned"))
        token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy"}
        login = {"auth_mode": "chatgpt", "tokens": tokens | {"account_id": account}}
        login["last_refresh"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        (self._home / "auth.new").write_text(json.dumps(login))
        (self._home / "auth.new").replace(self._home / "auth.json")

    def close(self):
        self._closed.set()
        self._thread.join()

    async def _serve(self, tls):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._listener, ssl_context=tls).start()
        while not self._closed.is_set():
            await asyncio.sleep(0.02)
        await runner.cleanup()

    async def _handle(self, request):
        if self.expired:
            return web.json_response({"error": {"code": "refresh_token_expired"}}, status=401)
        if request.headers.get("upgrade", "").lower() != "websocket":
            reply = self._page(request.path)
            return web.json_response(reply or {"detail": "Not Found"}, status=200 if reply else 404)
        stream, history = web.WebSocketResponse(max_msg_size=0), []
        await stream.prepare(request)
        async for message in stream:
            for event in self._events(json.loads(message.data), history):
                await stream.send_json(event)
        return stream

    def _page(self, path):
        if path.endswith("/accounts/check"):
            routing = dict.fromkeys(
                ("workspace_backend_origin", "account_routing_override"), "NO_CONSTRAINT"
            )
            return {
                "accounts": [{"id": self._account, "plan_type": self._plan, **routing}],
                "account_ordering": [self._account],
                "default_account_id": self._account,
            }
        if path.endswith("/config/bundle"):
            policy = {"id": "policy", "name": "policy", "contents": self.requirements}
            return {"requirements_toml": {"enterprise_managed": [policy]}}
        if path.endswith("/usage") and self.allowed is not None:
            limit = {"allowed": self.allowed, "limit_reached": not self.allowed}
            for name, w in zip(("primary", "secondary"), self.windows, strict=False):
                limit[f"{name}_window"] = {
                    "used_percent": w["used_percent"],
                    "limit_window_seconds": w["window_minutes"] * 60,
                    "reset_after_seconds": w["reset_at"] - int(time.time()),
                    "reset_at": w["reset_at"],
                }
            who = {"account_id": self._account, "user_id": self._account, "plan_type": self._plan}
            return who | {"rate_limit": limit, "credits": self._credits}
        return None

    @property
    def _credits(self):
        return {"has_credits": self.credits, "unlimited": False}

    def _events(self, body, history):
        """On one connection Codex sends only what is new, so `history` holds the rest."""
        history[:] = (history if body.get("previous_response_id") else []) + body["input"]
        response, items = {"id": f"resp_{uuid.uuid4().hex}"}, []
        if body.get("generate") is not False:  # Codex warms each connection up first.
            raw = json.dumps(body | {"input": history}, separators=(",", ":"))
            self.requests.append(request := Request(raw, json.loads(raw), len(raw)))
            if "status" in (step := step_for(self.script, request)):
                yield {"type": "error", **step}
                return
            history += (items := [_item(step, raw)])
            if self.windows:
                limits = dict(zip(("primary", "secondary"), self.windows, strict=False))
                yield {"type": "codex.rate_limits", "rate_limits": limits, "credits": self._credits}
        yield {"type": "response.created", "response": response}
        for item in items:
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        yield {"type": "response.completed", "response": response | {"usage": usage}}

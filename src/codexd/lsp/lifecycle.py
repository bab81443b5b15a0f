"""Refuses requests before `initialize` and after `shutdown`, which pygls omits to do."""

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidRequest, JsonRpcServerNotInitialized
from pygls.protocol import LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage, RPCRequest


class Lifecycle(LanguageServerProtocol):
    _greeted = False
    exit_code = 0

    def handle_message(self, message: RPCMessage) -> None:
        method = getattr(message, "method", None)
        self._greeted |= method == types.INITIALIZE
        if method == types.EXIT and not self._shutdown:
            self.exit_code = 1
        if method == types.EXIT or (self._greeted and not self._shutdown):
            super().handle_message(message)
        elif isinstance(message, RPCRequest):
            refusal: JsonRpcException = (
                JsonRpcInvalidRequest() if self._shutdown else JsonRpcServerNotInitialized()
            )
            self._send_response(message.id, None, refusal.to_response_error())

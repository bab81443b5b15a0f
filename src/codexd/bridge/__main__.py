"""`python -m codexd.bridge [HOME]`, where HOME stands in for an unset CODEXD_HOME."""

import os
import signal
import sys

from codexd.bridge.server import McpServer
from codexd.bridge.tools import Toolbox

if sys.argv[1:] and not os.environ.get("CODEXD_HOME"):
    os.environ["CODEXD_HOME"] = sys.argv[1]
# Hosts end a server with either, and its commands must not be left behind.
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: sys.exit())
McpServer(Toolbox(dict(os.environ))).serve()

"""One adapter a host: its hook payload to an event, and our reply to its output."""

from importlib import import_module

from codexd.hosts.adapter import Adapter
from codexd.protocol.hosts import HOSTS

ADAPTERS: dict[str, Adapter] = {name: import_module(f"{__name__}.{name}") for name in HOSTS}

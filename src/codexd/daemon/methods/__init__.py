"""The method table: every `Handler` in this package's modules, by its method's name."""

import pkgutil
from importlib import import_module

from codexd.daemon.rpc import Handler

HANDLERS = {
    handler.method.name: handler
    for module in pkgutil.iter_modules(__path__)
    for handler in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(handler, Handler)
}

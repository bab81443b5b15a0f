"""Python runs this as it starts in a task's copy, to point editable installs at that copy."""

import os
import sys


def _moved(path: str) -> str:
    original, real = os.environ["CODEXD_ORIGINAL"], os.path.realpath(path)
    is_source = (real + "/").startswith(original + "/") and "/site-packages" not in real
    moved = os.environ["CODEXD_COPY"] + real[len(original) :]
    return moved if is_source and not real.startswith(os.path.realpath(sys.base_prefix)) else path


if "CODEXD_COPY" in os.environ:
    sys.path[:] = map(_moved, sys.path)
    for name, finder in list(sys.modules.items()):
        if name.startswith("__editable__"):  # Setuptools lists each package's folder in these.
            finder.MAPPING.update({key: _moved(path) for key, path in finder.MAPPING.items()})
            for paths in finder.NAMESPACES.values():
                paths[:] = map(_moved, paths)

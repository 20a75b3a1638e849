"""Shortening the start and the end of a command's process, which otherwise take a second."""

import atexit
import gc
import importlib
import os
import sys


def import_library() -> None:
    """Import what denoises files. Only a command may do it this way, since the process is its own."""
    if sys.modules.keys() & {"nibabel", "pydicom"}:
        return
    # The workers are the threads. BLAS would start its own for each core of the node, whatever --threads or NSLOTS say.
    os.environ.update(dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"))
    gc.disable()  # imports make many objects and no garbage
    # nibabel would import pydicom and all its codecs, to parse a kind of NIfTI extension that we only copy.
    sys.modules["pydicom"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("nibabel")
    finally:
        del sys.modules["pydicom"]
    importlib.import_module("riciannet.workflows.single")
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)  # the system frees the rest at once

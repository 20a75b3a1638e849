"""Matplotlib, imported so that it leaves no font cache and no folder of settings in the user's home."""

import os
import tempfile
from unittest.mock import patch

# Its own fonts suffice, and the search for others is slow, and may fill fontconfig's cache.
with (
    tempfile.TemporaryDirectory() as _folder,
    patch.dict(os.environ, MPLCONFIGDIR=_folder, MPL_IGNORE_SYSTEM_FONTS="1"),
):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

__all__ = ["Axes", "Figure", "Rectangle"]

"""The paper's network as a filter for slices."""

import numpy as np

from riciannet.runtime.graph import Graph
from riciannet.runtime.model_file import ModelFile

_MARGIN = 1.3  # how far past its training's highest SNR the network stays sound
_REACH = 15  # pixels over which a bright one disturbs it


class PaperFilter:
    def __init__(self, model: ModelFile, device: str) -> None:
        self._graph = Graph(model, "default", device)
        self._highest_snr = _MARGIN / model.runs[-1]["recipe"]["samples"]["lowest_noise"]

    def __call__(self, snr: np.ndarray) -> np.ndarray:
        signal = self._graph(image=snr[None, None])["result"][0, 0]
        if snr.max() <= self._highest_snr:
            return signal
        from scipy.ndimage import maximum_filter  # slow to import

        # Its own error grows with brightness, past the noise. The best weight falls with that error's square.
        excess = np.maximum(maximum_filter(snr, _REACH) / self._highest_snr, 1)
        return snr + (signal - snr) / excess**2

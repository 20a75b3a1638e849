"""The peers, each as a function of the image and the true σ. Without `rician` they keep the noise floor."""

import ants
import bm4d
import numpy as np
from dipy.denoise.nlmeans import nlmeans
from joblib import Memory
from measure import TINY

from riciannet.physics.noise import remove_floor
from riciannet.physics.stabilisation import stabilise, unstabilise


def run_bm4d(image, sigma, rician=True, coils=1, gain=None):
    """`gain` is the noise's in k-space. On one slice it is BM3D."""
    power = None if gain is None else np.broadcast_to(gain**2 / np.mean(gain**2), image.shape) * image.size

    def run(values, level=1):
        return bm4d.bm4d(values, level if power is None else power * level**2).reshape(image.shape)

    if not rician:
        return run(image, sigma)
    if coils > 1:  # on so high a floor the noise is nearly Gaussian
        return sigma * remove_floor(run(image / sigma), coils)
    return sigma * unstabilise(run(stabilise(image / sigma)))


def run_dipy(image, sigma, rician=True, mode="classic", radius=None):
    """Of its two modes, this one scores higher on most cases; the default one is faster."""
    return nlmeans(image, sigma, rician=rician, method=mode, block_radius=radius)


def run_ants(image, sigma, rician=True):
    """It finds its own σ."""
    given = ants.from_numpy(image.astype("f4").squeeze())
    return ants.denoise_image(given, noise_model="Rician" if rician else "Gaussian").numpy().reshape(image.shape)


DIPY_SETTINGS = [{"mode": "blockwise"}, {"radius": 2}, {"radius": 3}, {"radius": 5}]  # each wins some cases
PEERS = {"BM4D": run_bm4d, "DIPY": run_dipy, "ANTs": run_ants}
# They take minutes, and do not change with our models.
CACHED_PEERS = {name: Memory(None if TINY else "runs/peers", verbose=0).cache(peer) for name, peer in PEERS.items()}

"""The peers, each as a function of the image and the true σ. Without `rician` they keep the noise floor."""

import ants
import bm4d
from dipy.denoise.nlmeans import nlmeans
from joblib import Memory

from riciannet.physics.stabilisation import stabilise, unstabilise


def run_bm4d(image, sigma, rician=True):
    return sigma * unstabilise(bm4d.bm4d(stabilise(image / sigma), 1)) if rician else bm4d.bm4d(image, sigma)


def run_dipy(image, sigma, rician=True, mode="classic"):
    """Of its two modes, this one scores higher on most cases; the default one is faster."""
    return nlmeans(image, sigma, rician=rician, method=mode)


def run_ants(image, sigma, rician=True):
    """It finds its own σ."""
    return ants.denoise_image(
        ants.from_numpy(image.astype("f4")), noise_model="Rician" if rician else "Gaussian"
    ).numpy()


PEERS = {"BM4D": run_bm4d, "DIPY": run_dipy, "ANTs": run_ants}
# They take minutes, and do not change with our models.
CACHED_PEERS = {name: Memory("runs/peers", verbose=0).cache(peer) for name, peer in PEERS.items()}

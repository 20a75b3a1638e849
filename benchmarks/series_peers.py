"""One of DIPY's methods for series as a command: python benchmarks/series_peers.py METHOD IN OUT SIGMA [BVALS]"""

import sys

import nibabel as nib
import numpy as np
from dipy.denoise.localpca import localpca, mppca
from dipy.denoise.patch2self import patch2self

method, source, target, sigma, *bvals = sys.argv[1:]
image = nib.load(source)
series = image.get_fdata(dtype=np.float32)
match method:
    case "mppca":
        result = mppca(series, patch_radius=2)
    case "localpca":
        result = localpca(series, sigma=float(sigma), patch_radius=2)
    case "patch2self":
        result = patch2self(series, np.float32(bvals))
nib.Nifti1Image(result.astype(np.float32), image.affine).to_filename(target)

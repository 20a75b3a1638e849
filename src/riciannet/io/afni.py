"""AFNI's HEAD and BRIK."""

from pathlib import Path

from nibabel.brikhead import AFNIImage
from nibabel.fileholders import FileHolder

from riciannet.io import files
from riciannet.io.entry import Entry
from riciannet.io.nibabel_images import from_nibabel
from riciannet.scan import Scan


def find(path: Path) -> list[Entry]:
    own = ".head" if path.name.lower().endswith(".head") else ".brik"
    header = files.required_companion(path, own, ".head")
    bricks = path if own == ".brik" else files.required_companion(path, own, ".brik", ".brik.gz", ".brik.bz2")

    def load() -> Scan:
        with files.opened(bricks) as file:
            holders = {"header": FileHolder(str(header)), "image": FileHolder(fileobj=file)}
            image = AFNIImage.from_file_map(holders, mmap=False)
            files.check_file_holds(bricks, image.shape, image.get_data_dtype().itemsize)
            scan = from_nibabel(image)
        return scan.with_voxels(scan.volumes)

    return [Entry("", (header, bricks), load)]

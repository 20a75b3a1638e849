"""DICOM: a file or a folder tree to scans, and denoised scans to a new series."""

from riciannet.io.dicom.stacks import find

__all__ = ["find"]

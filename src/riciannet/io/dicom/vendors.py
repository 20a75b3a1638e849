"""What makers keep in private attributes, other than gradients and tiles. The meanings are those of dcm2niix."""

import warnings

from pydicom.datadict import add_private_dict_entries

from riciannet.errors import InputError
from riciannet.io.dicom.fields import Fields

with warnings.catch_warnings(action="ignore"):  # the package warns about its other readers
    from nibabel.nicom import csareader as csareader

_SIEMENS_COIL = 0x0051100F
_GE_KIND, _GE_SEQUENCE, _GE_POLARITY_MODE = 0x0043102F, 0x0019109C, 0x001910B3
_PHILIPS_FRAME, _PHILIPS_ACQUIRED = 0x2005140F, 0x20051596
_PHILIPS_ORDER = 0x20051412, 0x20051413, 0x20011008  # b-value, gradient, cardiac phase
_PHILIPS_NEW_ORDER = 11  # the release from which the number of acquisition no longer tells it

# A file with implicit types can be read only as far as pydicom knows them.
add_private_dict_entries("Philips MR Imaging DD 006", {_PHILIPS_ACQUIRED: ("IS", "1", "Diffusion order", "")})
add_private_dict_entries(
    "Image Private Header",
    {
        0x00651009: ("FD", "1", "Actual b-value", ""),
        0x00651037: ("FD", "3", "Diffusion direction", ""),
        0x00651051: ("SQ", "1", "Slices of the grid", ""),
    },
)


def vendor_of(fields: Fields) -> str:
    """Its first two letters."""
    name = str(fields.get("Manufacturer")).upper()
    return "UI" if "UNITED IMAGING" in name else name[:2]


def kind_words(fields: Fields) -> list[str]:
    if vendor_of(fields) == "GE":
        return [{1: "PHASE", 2: "REAL", 3: "IMAGINARY"}.get(int(fields.number(_GE_KIND)), "")]
    return []


def coil(fields: Fields) -> tuple[str, ...]:
    """Siemens can save each coil element's image in one series. A combined image's coils may change by slice."""
    words = fields.words(_SIEMENS_COIL) if vendor_of(fields) == "SI" else ()
    return words if words and words[0].isalnum() else ()


def volume_order(fields: Fields) -> list[float]:
    """Philips does not number its instances in the order of their volumes."""
    if vendor_of(fields) != "PH":
        return []
    release = "".join(fields.words("SoftwareVersions")[:1]).partition(".")[0]
    is_new = release.isdecimal() and int(release) >= _PHILIPS_NEW_ORDER
    if not (dimensions := fields.values("DimensionIndexValues")) or fields.get("DiffusionBValue") is None:
        return [0 if is_new else fields.number(_PHILIPS_ACQUIRED), *map(fields.number, _PHILIPS_ORDER)]
    own = [Fields(item) for item in Fields(fields.groups).sequence(_PHILIPS_FRAME)] or [fields]
    return [0 if is_new else own[0].number(_PHILIPS_ACQUIRED), *dimensions[::-1]]


def is_upside_down(fields: Fields) -> bool:
    """GE's epi_pepolar stores the volumes of reversed polarity so: all of them, the odd ones or the even ones."""
    if vendor_of(fields) != "GE" or "epi_pepolar" not in str(fields.get(_GE_SEQUENCE)):
        return False
    mode, volume = round(fields.number(_GE_POLARITY_MODE)), fields.number("TemporalPositionIdentifier")
    if mode in (2, 3) and not volume:
        raise InputError("its volumes alternate in polarity, but have lost the numbers that tell which is which")
    return mode == 1 or (mode, volume % 2) in ((2, 1), (3, 0))

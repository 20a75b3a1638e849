"""What the words of a header, or a file's name, say that an image is."""

import re
from functools import lru_cache

from riciannet.scan import MAGNITUDE, Part, VolumeLabel

# Words of DICOM's ImageType, FrameType and ComplexImageComponent.
_KINDS: dict[str, tuple[Part, str]] = {
    "phase": ("phase", r"P|PHASE( MAP)?|P_\w+"),
    "a velocity map": ("derived", r"VELOCITY( MAP)?"),
    "a field map": ("derived", r"FIELD_?MAP\w*|B[01]([ _]?MAP)?"),
    "a derived map": (
        "derived",
        r"E?ADC\w*|(COL)?FA|EXP|TENSOR\w*|DIFFUSION_ANISO|UNI|SUB(TRACTION)?|R?CB[FV]|MTT|TTP|.*MAP",
    ),
    "a real part": ("real", r"R|REAL|R_\w+"),
    "an imaginary part": ("imaginary", r"I|IMAGINARY|I_\w+"),
}
_NAMES = re.compile(
    r"_(part-(?:phase|real|imag))(?:_|$)|(?:^|[_-])(adc|phasediff|fieldmap(?:hz)?$|(?:[TR][12](?:star)?|B[01])map|dseg)$"
    r"|_((?-i:FA|MD|UNIT1))$",
    re.IGNORECASE,
)
_NAMED_PARTS: dict[str, Part] = {"part-phase": "phase", "part-real": "real", "part-imag": "imaginary"}


@lru_cache
def label_of_words(*words: str) -> VolumeLabel:
    words = tuple(word.strip().upper() for word in words)
    for kind, (part, pattern) in _KINDS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return VolumeLabel(part, reason=f"it is {kind}")
    return MAGNITUDE


def label_of_name(stem: str) -> VolumeLabel:
    if not (match := _NAMES.search(stem)):
        return MAGNITUDE
    word = match[match.lastindex or 0]
    return VolumeLabel(
        _NAMED_PARTS.get(word.lower(), "derived"), reason=f"its name says '{word}' (rename it if it is one)"
    )

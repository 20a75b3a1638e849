"""Looking up one frame's attributes, wherever its kind of DICOM file keeps them."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

_tag = cache(Tag)


@lru_cache(maxsize=1024)
def _value(raw: RawDataElement) -> Any:
    """Parsing is slow, and the files of a series have most values in common."""
    element = convert_raw_data_element(raw)
    return None if element.is_empty else element.value


class Fields:
    """The frame's own functional groups come first, then the shared ones, then the top level."""

    def __init__(self, dataset: Dataset, index: int | None = None) -> None:
        self.dataset, self._owners = dataset, dict[BaseTag, Dataset]()
        self.groups = dataset  # the frame's own, where it has any
        if index is not None and "PerFrameFunctionalGroupsSequence" in dataset:
            self.groups = dataset.PerFrameFunctionalGroupsSequence[index]
            for groups in (*dataset.get("SharedFunctionalGroupsSequence", []), self.groups):
                for tag in groups.keys():  # noqa: SIM118 (iterating would parse the large private groups too)
                    if not tag.is_private and groups[tag].VR == "SQ" and groups[tag].value:
                        item = groups[tag].value[0]
                        self._owners |= dict.fromkeys(item.keys(), item)

    def get(self, key: str | int) -> Any:
        tag = _tag(key)
        owner = self._owners.get(tag, self.dataset)
        element = owner.get_item(tag)
        if element is None:
            return None
        # A private element of unstated type needs its data set to be understood.
        if isinstance(element, RawDataElement) and not (tag.is_private and element.VR in (None, "UN")):
            return _value(element._replace(value_tell=0))
        return None if owner[tag].is_empty else owner[tag].value

    def values(self, key: str | int) -> list[Any]:
        value = self.get(key)
        return [] if value is None else list(value) if isinstance(value, MultiValue | list) else [value]

    def sequence(self, tag: int) -> list[Dataset]:
        """The items of a private sequence, which may be long enough not to have been read yet."""
        return list(self.dataset[tag].value) if tag in self.dataset and self.dataset[tag].VR == "SQ" else []

    def words(self, key: str | int) -> tuple[str, ...]:
        return tuple(map(str, self.values(key)))

    def number(self, key: str | int) -> float:
        """The first value, or zero."""
        return next((float(value) for value in self.values(key) if not isinstance(value, bytes)), 0.0)

    def numbers(self, key: str | int, count: int) -> np.ndarray | None:
        values = self.values(key)
        return np.array(values, float) if len(values) == count else None

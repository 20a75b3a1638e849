"""Looking up one frame's attributes, wherever its kind of DICOM file keeps them."""

from functools import cache
from typing import Any

import numpy as np
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

_tag = cache(Tag)


class Fields:
    """The frame's own functional groups come first, then the shared ones, then the top level."""

    def __init__(self, dataset: Dataset, index: int | None = None) -> None:
        self.dataset, self._owners = dataset, dict[BaseTag, Dataset]()
        if index is not None and "PerFrameFunctionalGroupsSequence" in dataset:
            for groups in (
                *dataset.get("SharedFunctionalGroupsSequence", []),
                dataset.PerFrameFunctionalGroupsSequence[index],
            ):
                for tag in groups.keys():  # noqa: SIM118 (iterating would parse the large private groups too)
                    if not tag.is_private and groups[tag].VR == "SQ" and groups[tag].value:
                        item = groups[tag].value[0]
                        self._owners |= dict.fromkeys(item.keys(), item)

    def get(self, key: str | int) -> Any:
        tag = _tag(key)
        element = self._owners.get(tag, self.dataset).get(tag)
        return None if element is None or element.is_empty else element.value

    def values(self, key: str | int) -> list[Any]:
        value = self.get(key)
        return [] if value is None else list(value) if isinstance(value, MultiValue | list) else [value]

    def words(self, key: str | int) -> tuple[str, ...]:
        return tuple(map(str, self.values(key)))

    def number(self, key: str | int) -> float:
        """The first value, or zero."""
        return next((float(value) for value in self.values(key) if not isinstance(value, bytes)), 0.0)

    def numbers(self, key: str | int, count: int) -> np.ndarray | None:
        values = self.values(key)
        return np.array(values, float) if len(values) == count else None

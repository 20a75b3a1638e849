"""Self-contained HTML pages from which to judge results."""

from riciannet.workflows.report.index import is_index, write_index
from riciannet.workflows.report.page import Report

__all__ = ["Report", "is_index", "write_index"]

"""Self-contained HTML pages from which to judge results."""

from riciannet.workflows.report.pages import Report, is_index, write_index

__all__ = ["Report", "is_index", "write_index"]

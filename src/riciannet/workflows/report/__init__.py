"""Self-contained HTML pages from which to judge results."""

from riciannet.workflows.report.pages import is_index, write_index, write_report
from riciannet.workflows.report.sections import assess

__all__ = ["assess", "is_index", "write_index", "write_report"]

"""Reports and evidence, each as one HTML file that works offline."""

from .pages import evidence, report
from .rendering import Report

__all__ = ["Report", "evidence", "report"]

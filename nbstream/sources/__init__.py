"""Users' own mail, streamed from whatever kind of file or folder holds it."""

from nbstream.sources.item import Columns, Item
from nbstream.sources.walk import read_sources, with_labels

__all__ = ["Columns", "Item", "read_sources", "with_labels"]

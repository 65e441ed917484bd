"""A streaming e-mail classifier. `Classifier` is the whole of it without Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nbstream.errors import LabelError, MessageError, ModelError, NbstreamError

if TYPE_CHECKING:
    from nbstream.classifier import Classifier, Evidence, Explanation, Verdict

__all__ = [
    "Classifier",
    "Evidence",
    "Explanation",
    "LabelError",
    "MessageError",
    "ModelError",
    "NbstreamError",
    "Verdict",
]


def __getattr__(name: str) -> Any:
    """Import numba only when it is needed, so that `nbstream --help` is quick."""
    if name in __all__:
        return getattr(import_module("nbstream.classifier"), name)
    raise AttributeError(f"module 'nbstream' has no attribute {name!r}")

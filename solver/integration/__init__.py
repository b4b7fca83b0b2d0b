"""One model from several that predict the same target."""

from .integration import IntegrationWarning, integrate

__all__ = ["IntegrationWarning", "integrate"]

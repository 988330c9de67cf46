"""Thyroid ultrasound analysis as MONAI bundles. For research use only."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thyroid_us.api import analyze

__all__ = ["analyze"]


def __getattr__(name: str) -> Any:
    # Importing torch and MONAI takes seconds, which `thyroid-us --help` should not pay.
    if name == "analyze":
        from thyroid_us.api import analyze

        return analyze
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

import torch

from . import _core  # noqa: F401 - registers the operators

__all__ = ["scale"]


def scale(values: torch.Tensor, factor: float) -> torch.Tensor:
    """Multiplies each value on the GPU."""
    result: torch.Tensor = torch.ops.my_project.scale(values, factor)
    return result

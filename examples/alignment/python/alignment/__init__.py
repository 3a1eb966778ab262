"""Dynamic time warping of batches of sequences."""

import torch

from ._native import cheapest_paths, with_cuda

__all__ = ["distance", "with_cuda"]


def distance(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """The cost of the best alignment of each pair of sequences, given as batch x length."""
    return cheapest_paths((first[:, :, None] - second[:, None, :]).abs())[:, -1, -1]

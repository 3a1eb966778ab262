"""Checks the extension on the device that the argument names. Exit code 77 means skipped."""

import math
import sys

import alignment
import torch


def reference(first, second):
    above = [0.0] + [math.inf] * len(second)
    for a in first:
        row = [math.inf]
        for column, b in enumerate(second):
            row.append(abs(a - b) + min(row[-1], above[column], above[column + 1]))
        above = row
    return above[-1]


device = sys.argv[1]
if device == "cuda" and not (alignment.with_cuda and torch.cuda.is_available()):
    sys.exit(77)
torch.manual_seed(1)
first, second = torch.randint(0, 50, (4, 150)).float(), torch.randint(0, 50, (4, 90)).float()
wanted = [reference(a, b) for a, b in zip(first.tolist(), second.tolist(), strict=True)]
assert alignment.distance(first.to(device), second.to(device)).tolist() == wanted

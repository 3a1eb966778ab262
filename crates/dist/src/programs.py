"""Starts the programs that came with this package."""

import os
import sys


def run(path: str) -> None:
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), path)
    os.execv(program, [program, *sys.argv[1:]])

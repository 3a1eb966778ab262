"""Finds where a string of source code stands in the user's Python files, so that messages can point there."""

from __future__ import annotations

import linecache
import re
from collections import Counter
from types import FrameType

# The string may have been written a few calls further out than the one that passes it on.
MOST_FRAMES = 6


class Places:
    """The source is compiled without its place, so that moving it in its file compiles nothing."""

    def __init__(self, file_name: str, source: str, caller: FrameType | None) -> None:
        self.pattern = re.compile(rf"[^\s\"']*{re.escape(file_name)}(?:\((\d+)\)|:(\d+)(?::\d+)?)?")
        self.lines = [line.strip() for line in source.split("\n")]
        self.calls: list[tuple[str, int, list[str]]] = []
        while caller is not None and len(self.calls) < MOST_FRAMES:
            name = caller.f_code.co_filename
            linecache.checkcache(name)
            # It also knows a notebook's cells.
            self.calls.append((name, caller.f_lineno, linecache.getlines(name, caller.f_globals)))
            caller = caller.f_back

    def translate(self, message: str) -> str:
        def place(found: re.Match[str]) -> str:
            number = found[1] or found[2]
            if number is None:
                return self.calls[0][0] if self.calls else "<source>"
            return self.place_of(int(number) - 1)

        return self.pattern.sub(place, message)

    def place_of(self, index: int) -> str:
        # What follows the source is written from the arguments of the call.
        if index >= len(self.lines) and self.calls:
            return f"{self.calls[0][0]}:{self.calls[0][1]}"
        for name, call, text in self.calls:
            found = self.find(index, text, call)
            if found is not None:
                return f"{name}:{found + 1}"
        return f"<source>:{index + 1}"

    def find(self, index: int, text: list[str], call: int) -> int | None:
        """Lays the source over `text` where most lines agree, as indentation and formatted values may differ."""
        telling = [(number, line) for number, line in enumerate(self.lines) if len(line) > 3]
        near = sorted(telling, key=lambda pair: abs(pair[0] - index))[:20]
        shifts = Counter(at - number for number, line in near for at, written in enumerate(text) if line in written)
        if not shifts:
            return None
        shift = max(shifts, key=lambda shift: (shifts[shift], -abs(shift + index - call)))
        if 2 * shifts[shift] >= len(near) and 0 <= shift + index < len(text):
            return shift + index
        # The lines are not one below another, as in a string with `\\n`.
        own = [at for at, written in enumerate(text) if len(self.lines[index]) > 3 and self.lines[index] in written]
        return min(own, key=lambda at: abs(at - call), default=None)

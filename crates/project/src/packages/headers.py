"""Prints, as JSON, the folder of the headers of the module that the argument names, and its version."""

import importlib
import json
import sys
from pathlib import Path

module = importlib.import_module(sys.argv[1])
folder = Path(module.get_include()) if hasattr(module, "get_include") else Path(next(iter(module.__path__)), "include")
if folder.is_dir():
    print(json.dumps([str(folder), str(getattr(module, "__version__", ""))]))

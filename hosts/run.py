"""Runs this project on the board: `python3 host/run.py --help`."""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    sys.path[0] = str(folder.parent)  # the driver is a package, whatever its folder is called
    sys.dont_write_bytecode = True  # root's files would be a nuisance in the user's folder
    sys.exit(import_module(f"{folder.name}.command").main(folder.parent))

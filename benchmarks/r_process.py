"""A process of R, in which a peer is timed by R's own clock."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import Reported


def has_r_package(name: str) -> bool:
    command = ["Rscript", "-e", f"library({name})"]
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


class RProcess:
    def __init__(self, package: str) -> None:
        self._r = subprocess.Popen(
            ["R", "--no-echo", "--vanilla"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.run(f"suppressPackageStartupMessages(library({package}))")

    def run(self, code: str, **arrays: np.ndarray) -> Reported:
        with tempfile.TemporaryDirectory() as folder:
            for name, array in arrays.items():
                array.T.astype(float).tofile(path := Path(folder, name))
                print(f"{name} <- readBin('{path}', 'double', {array.size})", file=self._r.stdin)
                if array.ndim == 2:
                    print(
                        f"{name} <- matrix({name}, {len(array)}, dimnames=list(NULL, paste0('x', "
                        f"1:{array.shape[1]})))",
                        file=self._r.stdin,
                    )
            print(
                f"start <- Sys.time(); {code}; cat(difftime(Sys.time(), start, units='secs'), '\\n')",
                file=self._r.stdin,
                flush=True,
            )
            return Reported(self._r.stdout.readline())

    def numbers(self, expression: str, **arrays: np.ndarray) -> np.ndarray:
        """Flat. A matrix comes column by column."""
        with tempfile.NamedTemporaryFile() as file:
            self.run(f"writeBin(as.double({expression}), '{file.name}')", **arrays)
            return np.fromfile(file.name)

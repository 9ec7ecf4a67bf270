"""Times a command, and takes its peak memory from GNU `time`."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


def run_once(command: list[str], folder: Path) -> Cost:
    """Runs `command` in `folder`, with its stdout going to the file `stdout` there."""
    # A direct child would count this script's memory in its own peak.
    timed = ["time", "--format=%M", "--output=peak", *command]
    with (folder / "stdout").open("w") as stdout:
        start = time.perf_counter()
        result = subprocess.run(timed, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
        seconds = time.perf_counter() - start
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr[-2000:]}")
    return Cost(seconds, int((folder / "peak").read_text()) / 1024)

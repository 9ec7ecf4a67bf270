"""The benchmark's table."""

import csv
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

PEERS = ("cudnn_as_is", "cudnn_same_layout", "cudnn_prepared", "product", "cutlass")
COLUMNS = ("tilegen", "floor", *PEERS)

# Below this a launch's fixed cost, and not the floor, decides the time.
LEAST_FLOOR_US = 5


@dataclass
class Row:
    name: str
    kernel: str = ""
    cutlass_kernel: str = ""
    times: dict[str, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        cells = [f"{self.name:<34}"]
        if ours := self.times.get("tilegen"):
            cells += [f"{ours:9.1f} us", f"{ours / self.times['floor']:5.2f}x floor"]
            peers = [peer for peer in PEERS if peer in self.times]
            cells += [f"{peer} {self.times[peer]:.1f} ({self.times[peer] / ours:.2f}x)" for peer in peers]
        return "  ".join([*cells, self.kernel, *(f"FAILED: {error}" for error in self.errors)])


def summary(rows: Sequence[Row]) -> str:
    timed = [row for row in rows if "tilegen" in row.times]
    lines = [f"{len(timed)} of {len(rows)} rows timed, {sum(bool(row.errors) for row in rows)} with a failure"]
    if timed:
        lines.append(f"tilegen: {statistics.geometric_mean(row.times['tilegen'] for row in timed):.1f} us")
    if floors := [row.times["tilegen"] / row.times["floor"] for row in timed if row.times["floor"] > LEAST_FLOOR_US]:
        lines.append(
            f"floor: {statistics.geometric_mean(floors):.2f}x over {len(floors)} rows, worst {max(floors):.2f}x"
        )
    for peer in PEERS:
        if gains := [(row.times[peer] / row.times["tilegen"], row.name) for row in timed if peer in row.times]:
            mean, (least, name) = statistics.geometric_mean(gain for gain, _ in gains), min(gains)
            lines.append(f"{peer}: {mean:.2f}x over {len(gains)} rows, least {least:.2f}x on {name}")
    return "geometric means; " + "\n  ".join(lines)


def write_csv(rows: Sequence[Row], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", *(f"{column}_us" for column in COLUMNS), "kernel", "cutlass_kernel", "errors"])
        for row in rows:
            # A leading apostrophe keeps a spreadsheet from reading a name as a formula.
            name = f"'{row.name}" if row.name.startswith(("=", "+", "-", "@")) else row.name
            times = (f"{row.times[column]:.2f}" if column in row.times else "" for column in COLUMNS)
            writer.writerow([name, *times, row.kernel, row.cutlass_kernel, "; ".join(row.errors)])

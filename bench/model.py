#!/usr/bin/env python3
"""How well the cost model predicts Mesa's instruction counts, on the shaders of a folder that have no loops."""

import argparse
import json
import math
import statistics
import struct
import subprocess
import tempfile
from pathlib import Path

DRIVERS = {"gfx1030": ["aco", "--legacy-vertex"], "hsw": ["hsw"], "bdw": ["bdw"]}
LOOP_MERGE = 246


def has_loop(module: Path) -> bool:
    words = [word for (word,) in struct.iter_unpack("<I", module.read_bytes())]
    at = 5
    while at < len(words) and words[at] & 0xFFFF != LOOP_MERGE:
        at += words[at] >> 16
    return at < len(words)


def instructions(target: str, folder: Path) -> dict[str, int]:
    command = ["vkjudge", "stats", "--driver", *DRIVERS[target], "--repeats", "0", str(folder)]
    rows = map(json.loads, subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines())
    return {Path(row["file"]).name: row["instructions"] for row in rows if row["status"] == "ok"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--target", choices=DRIVERS, default="gfx1030")
    parser.add_argument("--tool", default="target/release/shaderegg")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs, stats = (Path(scratch, name) for name in ("in", "out", "stats"))
        inputs.mkdir()
        for number, module in enumerate(sorted(options.corpus.rglob("*.spv"))):
            if not has_loop(module):
                (inputs / f"{number}.spv").write_bytes(module.read_bytes())
        command = [options.tool, "opt", inputs, "-o", outputs, "--target", options.target, "--stats", stats, "-q"]
        subprocess.run(command, check=True)
        before, after = instructions(options.target, inputs), instructions(options.target, outputs)
        costs = {Path(row["file"]).name: row["costs"] for row in map(json.loads, stats.read_text().splitlines())}
    names = [name for name in before if name in after]
    predicted = [costs[name][options.target] for name in names]
    ratios = [before[name] / cost["before"] for name, cost in zip(names, predicted)]
    low, median, high = statistics.quantiles(ratios, n=4)
    sizes = [math.log(before[name]) for name in names], [math.log(cost["before"]) for cost in predicted]
    savings = [before[name] - after[name] for name in names], [cost["before"] - cost["after"] for cost in predicted]
    print(f"{len(names)} shaders; Mesa's count is {median:.2f} of the estimate (quartiles {low:.2f} and {high:.2f}); "
          f"correlation {statistics.correlation(*sizes):.2f} in log size and {statistics.correlation(*savings):.2f} "
          f"in savings; {sum(savings[0]) / sum(savings[1]):.2f} of the estimated saving is real")


if __name__ == "__main__":
    main()

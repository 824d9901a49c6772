#!/usr/bin/env python3
"""Times `shaderegg opt` beside `spirv-opt -O`, one process for each module.

With folders, it times every .spv file under each. Without, it times generated shaders of several shapes at
two sizes, to show how time and memory grow.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from shapes import SHAPES, assembly


def measure(command: list[str], limit: int) -> tuple[float, float]:
    """The least CPU milliseconds of a few runs, and the peak megabytes; infinite if it fails or takes too long."""
    best = (float("inf"), 0.0)
    for _ in range(3):
        process = subprocess.Popen(["prlimit", f"--cpu={limit}", *command], stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status == 0:
            best = min(best, (1e3 * (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024))
        if best[0] > 200:
            break
    return best


def compare(name: str, modules: list[Path], tool: str, limit: int, output: Path) -> None:
    ours = [measure([tool, "opt", str(module), "-o", str(output)], limit) for module in modules]
    peer = [
        measure(["spirv-opt", "-O", "--scalar-block-layout", str(module), "-o", str(output)], limit)
        for module in modules
    ]
    size = sum(module.stat().st_size for module in modules) / 1024
    cells = (f"{sum(ms for ms, _ in runs):10.0f} ms {max(mb for _, mb in runs):6.0f} MB" for runs in (ours, peer))
    print(f"{name:20} {size:8.0f} KB", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--tool", default="target/release/shaderegg")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000], help="instructions in each")
    parser.add_argument("--limit", type=int, default=30, help="CPU seconds for one run")
    args = parser.parse_args()
    print(f"{'':20} {'input':>11} {'shaderegg':>23} {'spirv-opt -O':>23}")
    with tempfile.TemporaryDirectory() as work:
        source, module, output = (Path(work, name) for name in ("in.spvasm", "in.spv", "out.spv"))
        for folder in args.folders:
            compare(folder.name, sorted(folder.rglob("*.spv")), args.tool, args.limit, output)
        for shape in [] if args.folders else SHAPES:
            for size in args.sizes:
                source.write_text(assembly(shape, size))
                subprocess.run(["spirv-as", "--target-env", "spv1.3", source, "-o", module], check=True)
                compare(f"{shape} {size}", [module], args.tool, args.limit, output)


if __name__ == "__main__":
    main()

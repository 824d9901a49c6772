#!/usr/bin/env python3
"""Runs `shaderegg run --target T --check` on every module in a folder.

Prints a line for each module that does not simply pass, and then the count of each verdict:
  same         the emulator gives the bits of the lowered IR, and agrees with the original
  calmed       the same, on calmer inputs: the shader runs long or divides by 0 on the first
  excused      it passes, but some values are undefined or hang on rounding, or the waves race
  failed       the check fails, or the code traps
  unsupported  the back end refuses the module
  skipped      the interpreter cannot run the original
"""

import argparse
import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def verdict(status: int, message: str) -> str:
    if status == 0:
        return "excused" if "differ" in message or "race" in message else "calmed" if message else "same"
    if "the interpreter" in message or "the shader did not finish" in message:
        return "skipped"
    return "unsupported" if "cannot compile" in message else "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--target", choices=["gfx1030", "hsw", "bdw"], default="gfx1030")
    parser.add_argument("--tool", default="target/release/shaderegg")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="a part of the names of the modules to run")
    parser.epilog = "Other arguments, such as --seed 1, --wave 32 or --simd 16, go to shaderegg."
    options, rest = parser.parse_known_args()

    def check(path: Path) -> str:
        command = [options.tool, "run", str(path), "--target", options.target, "--check", *rest]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
        message = " ".join(done.stderr.replace(f"{path}: ", "").split())
        outcome = verdict(done.returncode, message)
        if outcome != "same":
            print(f"{outcome:11} {path.relative_to(options.corpus)} {message}", flush=True)
        return outcome

    paths = sorted(path for path in options.corpus.rglob("*.spv") if options.only in str(path))
    with ThreadPoolExecutor(options.jobs) as pool:
        print(json.dumps(Counter(pool.map(check, paths)), sort_keys=True))


if __name__ == "__main__":
    main()

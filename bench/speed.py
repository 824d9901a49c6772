#!/usr/bin/env python3
"""Times `shaderegg opt` beside `spirv-opt -O`, one process for each module.

With folders, it times every .spv file under each. Without, it times generated shaders of several shapes at
two sizes, to show how time and memory grow; that needs glslang.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

HEAD = """#version 450
layout(set = 0, binding = 0) buffer Data { vec4 v[]; };
layout(set = 0, binding = 1) uniform Settings { vec4 k[16]; int n; };
"""


def main_of(lines: list[str]) -> str:
    return "void main() { vec4 a = v[0], b = v[1];\n" + "\n".join(lines) + "\nv[2] = a; v[3] = b; }\n"


def calls(count: int) -> str:
    chain = [f"vec4 f{i + 1}(vec4 x) {{ return f{i}(x * k[{i % 16}] + x.yzwx); }}" for i in range(count)]
    return "vec4 f0(vec4 x) { return x; }\n" + "\n".join(chain) + main_of([f"a = f{count}(b);"])


SHAPES: dict[str, Callable[[int], str]] = {
    "one block": lambda n: main_of([f"a = a * k[{i % 16}] + b * k[{i % 7}]; b = b.yzwx - a;" for i in range(n)]),
    "branches": lambda n: main_of([f"if (a.x > {i}.5) {{ v[{i}] = b; b += a; }} else a *= b;" for i in range(n)]),
    "loops": lambda n: main_of([f"for (int i = 0; i < n; i++) a += v[i + {i}] * (b * b);" for i in range(n)]),
    "returns": lambda n: main_of([f"a += b; if (a.x > {i}.5) {{ v[{i}] = a; return; }}" for i in range(n)]),
    "switch": lambda n: main_of(["switch (n) {", *(f"case {i}: a *= {i}.5; break;" for i in range(n)), "}"]),
    "calls": calls,
}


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
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 8000], help="statements in each shader")
    parser.add_argument("--limit", type=int, default=10, help="CPU seconds for one run")
    args = parser.parse_args()
    print(f"{'':20} {'input':>11} {'shaderegg':>23} {'spirv-opt -O':>23}")
    with tempfile.TemporaryDirectory() as work:
        source, module, output = (Path(work, name) for name in ("in.comp", "in.spv", "out.spv"))
        for folder in args.folders:
            compare(folder.name, sorted(folder.rglob("*.spv")), args.tool, args.limit, output)
        for shape, generate in [] if args.folders else SHAPES.items():
            for size in args.sizes:
                source.write_text(HEAD + generate(size))
                subprocess.run(["glslang", "-V", "--quiet", source, "-o", module], check=True)
                compare(f"{shape} {size}", [module], args.tool, args.limit, output)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Checks `shaderegg run` against lavapipe, on the inputs that `vkjudge run --dump` records.

Prints a JSON line for each module, and then the counts for each stage. The verdicts are:
  same       every value agrees
  unsettled  the values that disagree also move under the interpreter's own probes, named in `causes`
  different  some value disagrees and no probe moves it
  vacuous    lavapipe wrote nothing
  skipped    lavapipe or the interpreter could not run it
"""

import argparse
import json
import math
import random
import struct
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lavapipe_scene import Json, Scene, binding_of, decode_texels, decode_word

TOLERANCE = 1e-4
NOISE_MARGIN = 8
UNWRITTEN_WORD = 0x4B3C614E
UNWRITTEN_DEPTH = 0.96875
STAND_INS = [3, 0, 250]
NOISE_SEEDS = 16
FORMATS = {"f16": "e", "f32": "f", "f64": "d", "bool": "I"} | {
    f"{sign}{bits}": code.upper() if sign == "i" else code
    for sign in "is"
    for bits, code in [(8, "b"), (16, "h"), (32, "i"), (64, "q")]
}
VERDICTS = ["different", "unsettled", "same", "vacuous", "skipped"]


class CannotRun(Exception):
    """One side gave no result."""


@dataclass(frozen=True)
class Pair:
    """One output, as lavapipe and the interpreter give it."""

    theirs: float
    ours: float
    step: float = 0.0
    scale: float = 1.0

    def agrees(self) -> bool:
        """Whether the two are close. Vulkan lets a driver assume that floats are finite."""
        if isinstance(self.ours, int):
            return self.ours == self.theirs
        room = self.scale * TOLERANCE * (abs(self.ours) + 0.01) + 1.001 * self.step
        return not math.isfinite(self.ours) or abs(self.ours - self.theirs) <= room

    def excused(self, cause: str, probed: float) -> bool:
        """Whether a probe moves our value, and for noise in a float, about as far as lavapipe's lies."""
        if cause == "rounding" and isinstance(self.ours, float) and math.isfinite(probed):
            return NOISE_MARGIN * abs(probed - self.ours) >= abs(self.theirs - self.ours)
        return probed != self.ours


def scalars(data: list[Json]) -> Iterator[tuple[int, str, Any]]:
    """The byte offset, type and value of each scalar in the interpreter's JSON form."""
    offset = 0
    for run in data:
        offset = run.get("at", offset)
        kind = next(name for name in run if name != "at")
        size = struct.calcsize(FORMATS[kind])
        for value in run[kind]:
            if isinstance(value, str):
                value = math.nan if value.startswith("0x") else float(value)
            yield offset, kind, value
            offset += size


def resource_pairs(region: Json, outputs: Json) -> Iterator[tuple[str, Pair]]:
    """The scalars of a storage buffer or image."""
    name, (binding, element) = region["name"], binding_of(region)
    if "image" in region:
        _, texels, step = decode_texels(region["image"]["format"], region["after"])
        ours = scalars(outputs["images"][binding][element])
        for index, (theirs, (_, _, value)) in enumerate(zip(texels, ours, strict=False)):
            yield f"{name} texel {index // 4}.{index % 4}", Pair(theirs, value, step(theirs))
        return
    after = struct.pack(f"<{len(region['after'])}I", *region["after"])
    for offset, kind, value in scalars(outputs["buffers"][binding][element]):
        (theirs,) = struct.unpack_from(f"<{FORMATS[kind]}", after, offset)
        yield f"{name} byte {offset}", Pair(theirs, value, scale=40 if kind == "f16" else 1)


def stage_values(outputs: Json, invocations: int) -> dict[str, list[Any]]:
    """Each invocation's value of each output component, under the name that vkjudge gives it."""
    components = {}
    for slot, data in outputs["stage"].items():
        values = [value for _, _, value in scalars(data)]
        name, _, first = slot.partition(" component ")
        count = len(values) // invocations
        for lane in range(count):
            components[f"{name}[{int(first or 0) + lane}]"] = values[lane::count]
    return components


def pairs(scene: Scene, outputs: Json) -> dict[str, Pair]:
    """Every output that both sides report."""
    found = {}
    stage = stage_values(outputs, scene.inputs["invocations"])
    discarded = set(outputs["discarded"])
    drawn = {pixel: index for index, pixel in enumerate(scene.pixels) if index not in discarded}
    for region in scene.dump["regions"]:
        name, after = region["name"], region.get("after")
        if after is None:
            continue
        if name == "outputs":
            for index, word in enumerate(after[: scene.inputs["invocations"] * len(region["fields"])]):
                vertex, field = divmod(index, len(region["fields"]))
                ours = stage[region["fields"][field]][vertex]
                found[f"vertex {vertex} {region['fields'][field]}"] = Pair(decode_word(word, ours), ours)
        elif name == "depth" and scene.pixels:
            depths = stage.get("FragDepth[0]", scene.depths)
            for pixel, word in enumerate(after):
                ours = min(max(depths[drawn[pixel]], 0.0), 1.0) if pixel in drawn else UNWRITTEN_DEPTH
                found[f"depth {pixel}"] = Pair(decode_word(word, ours), ours)
        elif name.startswith("colour"):
            for channel in range(4):
                values = stage.get(f"location {name.split()[1]}[{channel}]")
                for pixel, word in enumerate(after[channel::4] if values else []):
                    ours = values[drawn[pixel]] if values and pixel in drawn else UNWRITTEN_WORD
                    found[f"{name} pixel {pixel}.{channel}"] = Pair(decode_word(word, ours), ours)
        elif name.startswith("set"):
            found.update(resource_pairs(region, outputs))
    return found


def probes(scene: Scene) -> Iterator[tuple[str, Json]]:
    """Changes to the inputs that a correct driver's results may differ by."""
    for number in STAND_INS:
        yield "undefined", {"undefined_as": number}
    for seed in range(NOISE_SEEDS):
        yield "rounding", {"noise": seed, "stage": scene.jittered(seed)}


def execute(command: list[str | Path]) -> str:
    """The output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CannotRun((done.stderr or done.stdout).strip())
    return done.stdout


def judge(shaderegg: Path, module: Path, seed: int, folder: Path) -> Json:
    """The verdict on one module for one seed."""
    dump_file, inputs_file = folder / "dump.json", folder / "inputs.json"
    dump_file.unlink(missing_ok=True)
    execute(["vkjudge", "run", module, "--seed", str(seed), "--dump", dump_file])
    dump = json.loads(dump_file.read_text())
    if dump["status"] != "ok":
        raise CannotRun(f"lavapipe: {dump.get('reason', dump['status'])}")
    scene = Scene(
        dump, json.loads(execute([shaderegg, "run", module, "--print-inputs"])), module.read_bytes()
    )

    def run(changes: Json) -> dict[str, Pair]:
        inputs_file.write_text(json.dumps(scene.inputs | changes))
        return pairs(scene, json.loads(execute([shaderegg, "run", module, "--inputs", inputs_file])))

    values = run({})
    wrong = {place: pair for place, pair in values.items() if not pair.agrees()}
    record: Json = {"values": len(values), "mismatches": len(wrong), "causes": Counter()}
    for cause, changes in probes(scene):
        if not wrong:
            break
        try:
            probed = run(changes)
        except CannotRun:
            continue
        for place in [place for place, pair in wrong.items() if pair.excused(cause, probed[place].ours)]:
            record["causes"][cause] += 1
            del wrong[place]
    if wrong:
        place, pair = max(wrong.items(), key=lambda item: abs(item[1].theirs - item[1].ours))
        worst = f"{place}: lavapipe {pair.theirs:.7g}, interpreter {pair.ours:.7g}"
        return record | {"verdict": "different", "unexplained": len(wrong), "worst": worst}
    wrote = any(region.get("after", region["before"]) != region["before"] for region in dump["regions"])
    return record | {"verdict": "unsettled" if record["mismatches"] else "same" if wrote else "vacuous"}


def main() -> None:
    """Judges a sample of each stage."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="+", type=Path, help="modules named *.STAGE.spv, or folders of them")
    parser.add_argument("--shaderegg", type=Path, default=Path("target/release/shaderegg"))
    parser.add_argument("--stages", nargs="+", default=["vert", "frag", "comp"])
    parser.add_argument("--sample", type=int, help="how many modules of each stage to take from each folder")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="vkjudge's seeds")
    arguments = parser.parse_args()
    totals: dict[str, Counter[str]] = {stage: Counter() for stage in arguments.stages}
    for stage, total in totals.items():
        groups: dict[Path, list[Path]] = {}
        for path in arguments.paths:
            for module in sorted(path.rglob("*.spv")) if path.is_dir() else [path]:
                if module.name.endswith(f".{stage}.spv"):
                    groups.setdefault(module.parent, []).append(module)
        for group in groups.values():
            for module in random.Random(0).sample(group, min(arguments.sample or len(group), len(group))):
                records = []
                for seed in arguments.seeds:
                    with tempfile.TemporaryDirectory() as folder:
                        try:
                            records.append(
                                {"seed": seed} | judge(arguments.shaderegg, module, seed, Path(folder))
                            )
                        except CannotRun as error:
                            records.append({"seed": seed, "verdict": "skipped", "reason": str(error)})
                worst = min(records, key=lambda record: VERDICTS.index(record["verdict"]))
                print(json.dumps({"module": str(module)} | worst), flush=True)
                total[worst["verdict"]] += 1
                for count in ("values", "mismatches", "unexplained"):
                    total[count] += sum(record.get(count, 0) for record in records)
    print(json.dumps(totals))


if __name__ == "__main__":
    main()

"""Turns a dump from `vkjudge run` into inputs for `shaderegg run`, rasterising where it must."""

import math
import random
import struct
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]
Vector = list[float]

SUBGROUP_SIZE = 8
MAX_STEPS = 200_000_000
POINT_SIZE = 8
# Lavapipe interpolates from 32-bit plane equations, whose error is a share of the largest value.
INTERPOLATION_ERROR = 5e-7
QUAD = [(0, 0), (1, 0), (0, 1), (1, 1)]
PACKED = {"B10G11R11_UFLOAT_PACK32": [11, 11, 10], "A2B10G10R10_UNORM_PACK32": [10, 10, 10, 2]}


def decode_word(word: int, like: float = 0.0) -> float:
    """A 32-bit word as a number of the same kind as `like`."""
    code = "f" if isinstance(like, float) else "i" if like < 0 else "I"
    value: float = struct.unpack(code, struct.pack("I", word))[0]
    return value


def binding_of(region: Json) -> tuple[str, int]:
    """The binding of a region, and its element in the descriptor array."""
    binding, element = region["name"].rstrip("]").split("[")
    return binding, int(element)


def decode_texels(name: str, words: list[int]) -> tuple[str, list[Any], Callable[[float], float]]:
    """The type and the values of four channels for each texel, and the format's step near a value."""
    raw, (layout, encoding) = struct.pack(f"<{len(words)}I", *words), name.split("_")[:2]
    channels = sum(letter.isalpha() for letter in layout)
    values: list[Any]
    absolute = relative = 0.0
    if name in PACKED:
        widths = PACKED[name]
        fields = [
            (word >> sum(widths[:at]) & (1 << bits) - 1, bits)
            for word in words
            for at, bits in enumerate(widths)
        ]
        if encoding == "UNORM":
            values, absolute = [field / ((1 << bits) - 1) for field, bits in fields], 1 / 1023
        else:
            values = [struct.unpack("e", struct.pack("H", field << 15 - bits))[0] for field, bits in fields]
            absolute, relative = 2**-19, 2**-5
    else:
        bits = int("".join(filter(str.isdigit, layout[: len(layout) // channels])))
        code = {16: "e", 32: "f"}[bits] if encoding == "SFLOAT" else {8: "b", 16: "h", 32: "i"}[bits]
        values = [value for (value,) in struct.iter_unpack(code.upper() if encoding[0] == "U" else code, raw)]
        if encoding.endswith("NORM"):
            absolute = 1 / ((1 << bits - (encoding == "SNORM")) - 1)
            values = [max(value * absolute, -1.0) for value in values]
        elif code == "e":
            absolute, relative = 2**-24, 2**-10
    kind = {"UINT": "i32", "SINT": "s32"}.get(encoding, "f32")
    rest = [0, 0, 0, 1][channels:]
    texels = [value for at in range(0, len(values), channels) for value in values[at : at + channels] + rest]
    return kind, texels, lambda value: absolute + relative * abs(value)


def interpolation(binary: bytes) -> dict[int, set[str]]:
    """The interpolation qualifiers of each input variable, by its first location."""
    decorate, variable, input_class, location, names = 71, 59, 1, 30, {13: "linear", 14: "flat"}
    words = struct.unpack(f"<{len(binary) // 4}I", binary)
    decorations: dict[int, dict[int, int]] = {}
    found, at = {}, 5
    while at < len(words):
        opcode, operands = words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
        if opcode == decorate:
            decorations.setdefault(operands[0], {})[operands[1]] = operands[-1]
        elif (
            opcode == variable and operands[2] == input_class and location in decorations.get(operands[1], {})
        ):
            own = decorations[operands[1]]
            found[own[location]] = {name for number, name in names.items() if number in own}
        at += words[at] >> 16
    return found


def floats(values: Vector) -> list[Json]:
    """The interpreter's JSON form of some floats."""
    return [{"f32": [value if math.isfinite(value) else str(value) for value in values]}]


def barycentric(corners: list[Vector], x: float, y: float) -> Vector:
    """The weight of each corner at a point on the screen."""
    (x0, y0), (x1, y1), (x2, y2) = corners
    area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
    second = ((x - x0) * (y2 - y0) - (x2 - x0) * (y - y0)) / area
    third = ((x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)) / area
    return [1 - second - third, second, third]


class Scene:
    """The inputs that match a dump. `template` is any generated set of inputs for the module."""

    def __init__(self, dump: Json, template: Json, binary: bytes) -> None:
        self.dump = dump
        self.inputs: Json = template | {"subgroup_size": SUBGROUP_SIZE, "max_steps": MAX_STEPS}
        self.inputs["samplers"] = {binding: [{"approximate_lod": True}] for binding in template["samplers"]}
        self.pixels: list[int] = []
        self.depths: Vector = []
        launch = dump["launch"]
        # The values of each slot in the template show how many components it has.
        self.slots = {
            slot: (kind, len(values) // template["invocations"])
            for slot, (run,) in template["stage"].items()
            for kind, values in run.items()
        }
        self.inputs["stage"] = {}
        for region in dump["regions"]:
            if region["name"].startswith("set"):
                self.bind(region)
            elif region["name"] == "push constants":
                self.inputs["push_constants"] = [{"i32": region["before"]}]
            elif region["name"] == "attributes":
                fields, words = region.get("fields", []), region["before"]
                rows = [words[len(fields) * at : len(fields) * (at + 1)] for at in range(launch["vertices"])]
                vertices = [dict(zip(fields, row, strict=True)) for row in rows]
                if dump["stage"] == "vert":
                    self.fetch(vertices)
                else:
                    self.rasterise(vertices, interpolation(binary))
        self.inputs["workgroups"] = launch.get("workgroups", [1, 1, 1])

    def jittered(self, seed: int) -> Json:
        """The stage inputs, with as much error as interpolation may have."""
        stage, source = dict(self.inputs["stage"]), random.Random(seed)
        for slot, (run,) in self.inputs["stage"].items():
            if slot.startswith("location") and "f32" in run:
                error = INTERPOLATION_ERROR * max(abs(float(value)) for value in run["f32"])
                stage[slot] = floats([float(value) + source.uniform(-error, error) for value in run["f32"]])
        return stage

    def bind(self, region: Json) -> None:
        """Gives one element of a binding its contents."""
        binding, element = binding_of(region)
        if "image" not in region:
            self.inputs["buffers"][binding][element] = [{"i32": region["before"]}]
            return
        image = self.inputs["images"][binding][element]
        kind, texels, _ = decode_texels(region["image"]["format"], region["before"])
        if image["samples"] > 1:
            texels = texels[:4] * (len(texels) // 4 * image["samples"])
        image |= {name: region["image"][name] for name in ("size", "layers", "levels")}
        image["texels"] = floats(texels) if kind == "f32" else [{kind: texels}]

    def located(self) -> Iterator[tuple[str, int, range]]:
        """Each slot that has a location, with that location and its components."""
        for slot, (_, count) in self.slots.items():
            if slot.startswith("location"):
                location, first = [*map(int, slot.split()[1::2]), 0][:2]
                yield slot, location, range(first, first + count)

    def fetch(self, vertices: list[dict[str, int]]) -> None:
        """Feeds a vertex shader. Attributes past the end of the buffer are zero."""
        launch, stage = self.dump["launch"], self.inputs["stage"]
        first, count = launch["first_vertex"], launch["vertices"]
        vertices = vertices[first:] + [{}] * first
        self.inputs["invocations"] = count
        stage["VertexIndex"] = [{"i32": list(range(first, first + count))}]
        stage["BaseVertex"] = [{"i32": [first] * count}]
        stage["InstanceIndex"] = stage["BaseInstance"] = [{"i32": [launch["instance"]] * count}]
        for slot, location, lanes in self.located():
            words = [vertex.get(f"location {location}[{lane}]", 0) for vertex in vertices for lane in lanes]
            stage[slot] = [{"i32": words}]

    def fragments(self, positions: list[Vector]) -> Iterator[tuple[int, int, int, bool, Vector]]:
        """The first vertex, the pixel, the coverage and the weights of each fragment, quad by quad."""
        size, points = self.dump["launch"]["target"][0], self.dump["launch"]["topology"] == "POINT_LIST"
        screen = [[(p[0] / p[3] + 1) * size / 2, (p[1] / p[3] + 1) * size / 2] for p in positions]
        for first in range(0, len(screen), 1 if points else 3):
            corners = screen[first : first + (1 if points else 3)]
            reach = POINT_SIZE // 2 if points else 0
            columns, rows = (
                range(max(int(min(axis)) - reach, 0), min(int(max(axis)) + reach, size), 2)
                for axis in zip(*corners, strict=True)
            )
            for left, top in ((left, top) for top in rows for left in columns):
                quad = [(left + right, top + down) for right, down in QUAD]
                # A centre on an edge belongs to the triangle on its right.
                covered = [points or min(barycentric(corners, x + 0.501, y + 0.5)) > 0 for x, y in quad]
                for (x, y), inside in zip(quad, covered, strict=True) if any(covered) else []:
                    yield first, x, y, inside, [1.0] if points else barycentric(corners, x + 0.5, y + 0.5)

    def rasterise(self, vertices: list[dict[str, int]], qualifiers: dict[int, set[str]]) -> None:
        """Feeds a fragment shader. Attribute 0 is the position, and each later one is an input."""
        launch, stage = self.dump["launch"], self.inputs["stage"]
        size = launch["target"][0]
        positions = [[decode_word(vertex[f"location 0[{lane}]"]) for lane in range(4)] for vertex in vertices]
        fragments = list(self.fragments(positions))
        coordinates, point_coordinates, corrected = [], [], []
        for first, x, y, _, weights in fragments:
            corners = positions[first : first + len(weights)]
            over_w = [weight / corner[3] for weight, corner in zip(weights, corners, strict=True)]
            corrected.append([weight / sum(over_w) for weight in over_w])
            self.depths.append(
                sum(weight * corner[2] for weight, corner in zip(over_w, corners, strict=True))
            )
            self.pixels.append(y * size + x)
            coordinates += [x + 0.5, y + 0.5, self.depths[-1], sum(over_w)]
            centre = [(corners[0][axis] / corners[0][3] + 1) * size / 2 for axis in (0, 1)]
            point_coordinates += [
                (x + 0.5 - centre[0]) / POINT_SIZE + 0.5,
                (y + 0.5 - centre[1]) / POINT_SIZE + 0.5,
            ]
        self.inputs["invocations"] = len(fragments)
        stage["FragCoord"], stage["PointCoord"] = floats(coordinates), floats(point_coordinates)
        stage["HelperInvocation"] = [{"bool": [not inside for _, _, _, inside, _ in fragments]}]
        # The first triangle of each tile is wound backwards.
        stage["FrontFacing"] = [
            {"bool": [len(weights) == 1 or first % 2 == 1 for first, *_, weights in fragments]}
        ]
        stage["PrimitiveId"] = [{"i32": [first // len(weights) for first, *_, weights in fragments]}]
        for slot, location, lanes in self.located():
            if [location, lanes.start] not in launch["input_locations"]:
                continue
            attribute = 1 + launch["input_locations"].index([location, lanes.start])
            rows = [
                [vertex[f"location {attribute}[{at}]"] for at in range(len(lanes))] for vertex in vertices
            ]
            marks = qualifiers.get(
                max((start for start in qualifiers if start <= location), default=-1), set()
            )
            if "flat" in marks or self.slots[slot][0] != "f32":
                stage[slot] = [{"i32": [word for first, *_ in fragments for word in rows[first]]}]
                continue
            numbers = [[decode_word(word) for word in row] for row in rows]
            shares = [weights for *_, weights in fragments] if "linear" in marks else corrected
            stage[slot] = floats(
                [
                    sum(weight * numbers[first + corner][at] for corner, weight in enumerate(weights))
                    for (first, *_), weights in zip(fragments, shares, strict=True)
                    for at in range(len(lanes))
                ]
            )

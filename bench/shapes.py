"""Shaders of any size in several shapes, as SPIR-V assembly in a compiler's unoptimised style."""

from collections.abc import Callable

HEAD = """OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 64 1 1
OpDecorate %data DescriptorSet 0
OpDecorate %data Binding 0
OpDecorate %Data Block
OpMemberDecorate %Data 0 Offset 0
OpDecorate %array ArrayStride 16
%void = OpTypeVoid
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%float = OpTypeFloat 32
%vec = OpTypeVector %float 4
%array = OpTypeRuntimeArray %vec
%Data = OpTypeStruct %array
%to_Data = OpTypePointer StorageBuffer %Data
%to_vec = OpTypePointer StorageBuffer %vec
%private = OpTypePointer Private %vec
%local = OpTypePointer Function %uint
%type = OpTypeFunction %void
%data = OpVariable %to_Data StorageBuffer
%a = OpVariable %private Private
%b = OpVariable %private Private
"""
CONSTANTS = 4096
CASES = 1000


class Shader:
    """Assembly that works on two private vectors, `a` and `b`, and a buffer."""

    def __init__(self) -> None:
        self.lines = [HEAD, *(f"%u{n} = OpConstant %uint {n}" for n in range(CONSTANTS))]

    def add(self, *lines: str) -> None:
        self.lines += lines

    def value(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.add(f"{name} = {instruction}")
        return name

    def slot(self, index: int) -> str:
        return self.value(f"OpAccessChain %to_vec %data %u0 %u{index % CONSTANTS}")

    def load(self, pointer: str) -> str:
        return self.value(f"OpLoad %vec {pointer}")

    def lane(self) -> str:
        return self.value(f"OpCompositeExtract %float {self.load('%a')} 0")

    def work(self, n: int) -> None:
        """a = a * data[n] + b; b = b.yzwx - a"""
        product = self.value(f"OpFMul %vec {self.load('%a')} {self.load(self.slot(n))}")
        b = self.load("%b")
        a = self.value(f"OpFAdd %vec {product} {b}")
        turned = self.value(f"OpVectorShuffle %vec {b} {b} 1 2 3 0")
        self.add(f"OpStore %a {a}", f"OpStore %b {self.value(f'OpFSub %vec {turned} {a}')}")

    def open_if(self, n: int) -> None:
        other = self.value(f"OpCompositeExtract %float {self.load('%b')} 1")
        test = self.value(f"OpFOrdLessThan %bool {self.lane()} {other}")
        self.add(f"OpSelectionMerge %end{n} None", f"OpBranchConditional {test} %then{n} %end{n}", f"%then{n} = OpLabel")
        self.add(f"OpStore {self.slot(n + 7)} {self.load('%b')}")

    def open_function(self, name: str) -> None:
        self.add(f"%{name} = OpFunction %void None %type", f"%{name}_start = OpLabel")


def branch(shader: Shader, n: int) -> None:
    shader.open_if(n)
    shader.work(n)
    shader.add(f"OpBranch %end{n}", f"%end{n} = OpLabel")


def early_return(shader: Shader, n: int) -> None:
    shader.work(n)
    shader.open_if(n)
    shader.add("OpReturn", f"%end{n} = OpLabel")


def loop(shader: Shader, n: int) -> None:
    bound = shader.value(f"OpConvertFToU %uint {shader.lane()}")
    shader.add("OpStore %i %u0", f"OpBranch %head{n}", f"%head{n} = OpLabel")
    i = shader.value("OpLoad %uint %i")
    test = shader.value(f"OpULessThan %bool {i} {bound}")
    shader.add(f"OpLoopMerge %end{n} %body{n} None", f"OpBranchConditional {test} %body{n} %end{n}", f"%body{n} = OpLabel")
    shader.work(n)
    shader.add(f"OpStore %i {shader.value(f'OpIAdd %uint {i} %u1')}", f"OpBranch %head{n}", f"%end{n} = OpLabel")


def switch(shader: Shader, n: int) -> None:
    selector = shader.value(f"OpConvertFToU %uint {shader.lane()}")
    cases = " ".join(f"{case} %case{n}_{case}" for case in range(CASES))
    shader.add(f"OpSelectionMerge %end{n} None", f"OpSwitch {selector} %end{n} {cases}")
    for case in range(CASES):
        shader.add(f"%case{n}_{case} = OpLabel")
        shader.work(n + case)
        shader.add(f"OpBranch %end{n}")
    shader.add(f"%end{n} = OpLabel")


def call(shader: Shader, n: int) -> None:
    """Ends the function with a call to a new one."""
    shader.work(n)
    shader.value(f"OpFunctionCall %void %f{n}")
    shader.add("OpReturn", "OpFunctionEnd")
    shader.open_function(f"f{n}")


SHAPES: dict[str, Callable[[Shader, int], None]] = {
    "block": Shader.work,
    "branches": branch,
    "returns": early_return,
    "loops": loop,
    "switches": switch,
    "calls": call,
}


def assembly(shape: str, instructions: int) -> str:
    shader = Shader()
    shader.open_function("main")
    shader.add("%i = OpVariable %local Function")
    shader.add(f"OpStore %a {shader.load(shader.slot(0))}", f"OpStore %b {shader.load(shader.slot(1))}")
    count = 0
    while len(shader.lines) < CONSTANTS + instructions:
        SHAPES[shape](shader, count)
        count += 1
    shader.add(f"OpStore {shader.slot(0)} {shader.load('%a')}", "OpReturn", "OpFunctionEnd")
    return "\n".join(shader.lines)

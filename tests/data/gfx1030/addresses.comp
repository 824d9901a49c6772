#version 450
// Buffer device addresses: in registers of both banks, in phis, in aggregates and in memory.
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 4) in;
layout(buffer_reference) buffer Node;
layout(buffer_reference, std430, buffer_reference_align = 16) buffer Node { vec4 value; Node next; uint16_t tag; int8_t sign; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, std430) buffer Far { vec4 skipped[300]; mat2x3 turn; };
struct Pair { Node first; uint steps; };
layout(push_constant) uniform Push { Pair start; Words words; uint64_t raw; };
layout(binding = 0) buffer Results { vec4 results[8]; Pair ends[8]; uvec2 casts[8]; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  Node node = start.first + i, seen[2] = Node[](node, start.first);
  vec4 sum = vec4(0.0);
  for (uint k = 0u; k < (start.steps & 3u); k++) {
    sum += node.value * float(int(node.tag) + int(node.sign));
    node = Node(uint64_t(start.first) + (uint64_t(node.next) >> 40 & 0x70ul));
  }
  results[i] = sum + Far(raw).turn[i & 1u].xyzz + seen[i & 1u].value;
  ends[i] = Pair(node, words.at[int(i) + 1]);
  casts[i] = uvec2(node + 1);
  Words free = Words(uint64_t(4096 * 5 + 256));
  free.at[i] = i;
  ends[i].steps += atomicAdd(free.at[8u + i], 3u) + atomicCompSwap(free.at[i], i, 9u) + free.at[i];
}

#version 450
// 64-bit atomics and arrays, and the subgroup operations of other extensions.
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_ARB_shader_ballot : require
#extension GL_ARB_shader_group_vote : require
#extension GL_KHR_shader_subgroup_rotate : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Wide { uint64_t greatest; int64_t least; uint64_t cells[]; };
layout(binding = 1) buffer Words { uvec4 words[]; };
shared uint64_t totals[64];

void main() {
  uint lane = gl_LocalInvocationID.x, i = gl_GlobalInvocationID.x, u = words[i].x;
  uint64_t key = uint64_t(u) << 40 | i, keys[3] = uint64_t[](key, 7ul, ~key);
  atomicMax(greatest, keys[u % 3u]);
  atomicMin(least, int64_t(-key));
  totals[lane] = 0xfffffffful;
  uint64_t old = atomicAdd(totals[lane], key) + atomicCompSwap(totals[lane], key + 0xfffffffful, 1ul << 33);
  old += atomicExchange(cells[i], key) + totals[lane];
  cells[i] = old + atomicCompSwap(cells[i], key, old) + ballotARB(u > 2u);
  words[i] = uvec4(subgroupRotate(u, 5u), subgroupClusteredRotate(u, 3u, 8u), readInvocationARB(u, 3u), anyInvocationARB(u == 4u));
}

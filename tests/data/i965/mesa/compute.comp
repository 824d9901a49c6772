#version 450
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
// Shared memory, barriers, atomics, a storage image, subgroup operations, and integer and 16-bit arithmetic.
layout(local_size_x = 40) in;
layout(push_constant) uniform Pushed { uint factor; float scale; } pushed;
layout(binding = 0) buffer Words { uint total; int least; uvec4 words[]; };
layout(binding = 1, r32ui) uniform uimage2D counts;
shared uint exchanged[40];

void main() {
    uint own = gl_LocalInvocationIndex, at = 40 * gl_WorkGroupID.x + own, high, low, carry;
    uvec4 word = words[at];
    umulExtended(word.x * 0x9e3779b9u, pushed.factor * 0x85ebca6bu, high, low);
    exchanged[own] = uaddCarry(high, low, carry) + carry;
    barrier();
    uint other = exchanged[(own * 7 + 3) % 40];
    atomicAdd(total, bitCount(other));
    atomicMin(least, int(other));
    imageAtomicXor(counts, ivec2(own % 8, own / 8), bitfieldReverse(other));
    if (word.y % 3 != 0) word.y = subgroupBallot(word.z > 2).x + subgroupBroadcastFirst(other) + uint(subgroupAll(word.w > 1));
    word.z = subgroupShuffle(other, own & 5) + bitfieldInsert(other, word.w, 3, 9) + findLSB(other) + gl_NumWorkGroups.x;
    word.w = packHalf2x16(unpackHalf2x16(other & 0xbbffbbffu).yx * 0.5);
    words[at] = word;
}

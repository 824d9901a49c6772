#version 450
// A loop that serves one value at a time, and a tagged array of structs with a flag for its loop, as Rust compilers make.
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_clustered : require
layout(local_size_x = 20) in;
layout(binding = 0) readonly buffer Given { uvec4 given[]; };
layout(binding = 1) buffer Results { uvec4 results[]; };
struct Entry { uint tag; vec2 place; bool is_valid; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    uvec4 v = given[gl_LocalInvocationIndex], r = uvec4(0);
    Entry entries[20];
    for (int k = 0; k < 20; k++) entries[k] = Entry(v.x + k, vec2(k), k > 3);
    for (;;) {
        uint first = subgroupBroadcastFirst(v.x & 3);
        if (first == (v.x & 3)) {
            r.x = subgroupExclusiveAdd(v.y) + subgroupBallotFindMSB(subgroupBallot(true));
            r.y = subgroupMax(v.z);
            break;
        }
    }
    uint n = v.y & 7;
    bool more = true;
    while (more) {
        uint k = (v.z + n) % 20;
        if (!entries[k].is_valid) {
            entries[k].tag ^= n;
            if (n == 3) { results[i] = r; return; }
        }
        r.z += entries[(k + 1) % 20].tag;
        more = n-- > 0;
    }
    r.w = uint(subgroupAllEqual(v.w & 1)) + subgroupClusteredXor(v.w, 4)
        + subgroupBallotInclusiveBitCount(subgroupBallot(v.x > v.y)) + gl_SubgroupLtMask.x + gl_NumSubgroups + gl_NumWorkGroups.x;
    results[i] = r;
}

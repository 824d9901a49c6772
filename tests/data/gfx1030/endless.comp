#version 450
// Loops that are known to be endless only once the subgroup size is, under branches that no lane takes.
#extension GL_KHR_shader_subgroup_basic : enable
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint key; uint terms[8]; };
layout(binding = 1) buffer Sums { uint sums[64]; };

void main() {
    uint lane = gl_LocalInvocationID.x, sum = 1u;
    if (key == 0x9e3779b9u) {
        for (uint i = 0u; gl_SubgroupSize > 8u; i++) sums[0] = sum += terms[i & 7u];
    }
    if (key + lane == 0x9e3779b9u) {
        for (uint i = 0u; gl_SubgroupSize > 8u; i++) sums[1] = sum += terms[i & 7u];
    }
    sums[lane] = sum + lane;
}

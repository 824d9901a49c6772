#version 450
// Sums the squares of each workgroup's samples in shared memory.

layout(local_size_x = 64) in;
layout(set = 0, binding = 0) readonly buffer Samples { float samples[]; };
layout(set = 0, binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Settings { float gain; uint count; } settings;

shared float partial[64];

void main() {
    uint lane = gl_LocalInvocationID.x, index = gl_WorkGroupID.x * 64u + lane % 64u;
    partial[lane] = index < settings.count ? pow(abs(samples[index] * settings.gain), 2.0) : 0.0;
    for (uint step = 32u; step > 0u; step /= 2u) {
        barrier();
        if (lane < step) {
            partial[lane] += partial[lane + step];
        }
    }
    if (lane == 0u) {
        sums[gl_WorkGroupID.x] = partial[0];
    }
}

#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint total; int values[]; };
shared int partial[8];

void main() {
    uint lane = gl_LocalInvocationIndex;
    partial[lane] = values[gl_GlobalInvocationID.x];
    uint step = 1u;
    do {
        barrier();
        int before = lane >= step ? partial[lane - step] : 0;
        barrier();
        partial[lane] += before;
    } while ((step *= 2u) < 8u);
    values[gl_GlobalInvocationID.x] = partial[lane];
    atomicAdd(total, uint(values.length()));
}

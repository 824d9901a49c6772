#version 450
layout(vertices = 3) out;
layout(location = 0) in float height[];
layout(location = 0) out float raised[];
layout(location = 1) patch out float mean;

void main() {
    raised[gl_InvocationID] = height[gl_InvocationID] + 1.0;
    gl_out[gl_InvocationID].gl_Position = gl_in[gl_InvocationID].gl_Position;
    barrier();
    if (gl_InvocationID == 0) {
        mean = (raised[0] + raised[1] + raised[2]) / 3.0;
        gl_TessLevelInner[0] = mean;
        for (int i = 0; i < 3; i++) gl_TessLevelOuter[i] = raised[i];
    }
}

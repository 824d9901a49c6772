#version 450
layout(triangles, fractional_odd_spacing, cw) in;
layout(location = 1) patch in float mean;

void main() {
    gl_Position = vec4(0, mean, 0, 0);
    for (int i = 0; i < 3; i++) gl_Position += gl_TessCoord[i] * gl_in[i].gl_Position;
}

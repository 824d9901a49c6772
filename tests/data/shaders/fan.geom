#version 450
layout(triangles) in;
layout(triangle_strip, max_vertices = 3) out;
layout(location = 0) in vec2 corner[];
layout(location = 0) out vec2 coordinate;

void main() {
    for (int i = 0; i < 3; i++) {
        gl_Position = gl_in[i].gl_Position * 2.0;
        coordinate = corner[i];
        EmitVertex();
    }
    EndPrimitive();
}

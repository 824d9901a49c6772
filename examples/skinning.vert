#version 450
// A skinned mesh, with its matrices multiplied in the order that they are usually written.

layout(set = 0, binding = 0) uniform Camera { mat4 projection; mat4 view; } camera;
layout(set = 0, binding = 1) uniform Mesh { mat4 model; mat4 bones[64]; } mesh;

layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in uvec2 joints;
layout(location = 3) in float blend;

layout(location = 0) out vec3 worldNormal;

mat4 skin() {
    return mesh.bones[joints.x % 64u] * (1.0 - blend) + mesh.bones[joints.y % 64u] * blend;
}

void main() {
    mat4 pose = skin();
    gl_Position = camera.projection * camera.view * mesh.model * pose * vec4(position, 1.0);
    worldNormal = normalize((mesh.model * pose * vec4(normal, 0.0)).xyz);
}

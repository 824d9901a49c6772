#version 450
layout(location = 0) in vec3 position;
layout(location = 1) in uvec2 bones;
layout(location = 0) out vec3 world;
layout(push_constant) uniform Camera { mat4 projection; layout(row_major) mat4 view; };
layout(binding = 0) uniform Skeleton { mat4 pose[4]; };

void main() {
    vec4 posed = (pose[bones.x & 3u] + pose[bones.y & 3u]) * vec4(position, 1);
    world = posed.xyz;
    gl_Position = projection * view * posed;
}

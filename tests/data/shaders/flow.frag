#version 450
layout(location = 0) in vec4 tint;
layout(location = 1) flat in int mode;
layout(location = 0) out vec4 colour;
layout(binding = 0) uniform texture2D image;
layout(binding = 1) uniform sampler filtering;
layout(binding = 2) uniform Lights { mat3 turn; vec4 direction[2]; } lights;
layout(constant_id = 3) const int steps = 2;

struct Sum { vec3 light; bool isLit; };

float shade(inout Sum sum, vec3 normal) {
    for (int i = 0; i < steps; i++) {
        float facing = dot(lights.turn * normal, lights.direction[i & 1].xyz);
        if (facing < 0.0) continue;
        if (facing > 3.0) return 1.0;
        sum.light += facing;
        sum.isLit = true;
    }
    return 0.5;
}

void main() {
    vec4 texel = texture(sampler2D(image, filtering), tint.xy);
    Sum sum = Sum(vec3(0), false);
    switch (mode) {
    case 0: texel.x = 1.0;
    default: if (tint.w > 0.5) break; texel.y = 2.0;
    case 2: texel.z = shade(sum, tint.xyz); break;
    case 3: discard;
    }
    colour = sum.isLit && shade(sum, tint.zyx) < 1.0 ? texel : vec4(sum.light, texel.z);
}

#version 450
#extension GL_GOOGLE_include_directive : require
#include "lookups.glsl"
layout(binding = 14, input_attachment_index = 0) uniform subpassInput before;
layout(location = 0) in vec4 p;
layout(location = 1) flat in ivec4 n;
layout(location = 0) out vec4 colours[5];
layout(location = 6) out ivec4 numbers;

void main() {
  vec4 implicit = texture(line, p.x, p.y) + textureOffset(lines, p.xy, 3) + texture(volume, p.xyz, p.w) + texture(depths, p)
    + texture(shadow, p - 0.25) + texture(depth, p.xyz, p.w) + textureProj(pictures[0], p + 1.5)
    + texture(pictures[pushed.which + 14 & 17], p.wx) + textureQueryLod(volume, p.xyz).xyxy + subpassLoad(before);
  colours = vec4[](filtered(p, n), gathered(p, n), fetched(n), indexed(p, n), implicit);
  numbers = sizes(n);
}

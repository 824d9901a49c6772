#version 450
// Lookups and interpolation that the chip has no one instruction for.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_ARB_sparse_texture_clamp : require
layout(binding = 0) uniform sampler2D picture;
layout(binding = 1) uniform sampler2DShadow depths;
layout(binding = 2) uniform samplerCube sky;
layout(binding = 3) uniform samplerCubeArray skies;
layout(location = 0) in vec3 direction;
layout(location = 1) sample in vec2 uv;
layout(location = 2) in float16_t fade;
layout(location = 0) out vec4 colours[4];
layout(location = 4) out f16vec2 faded;

void main() {
  const ivec2 offsets[4] = ivec2[](ivec2(0, 1), ivec2(2, 1), ivec2(-1, 0), ivec2(1, -2));
  colours[0] = textureGatherOffsets(picture, uv, offsets, 1) + textureGatherOffsets(depths, uv, 0.5, offsets);
  colours[1] = textureGrad(sky, direction, dFdx(direction), dFdy(direction));
  colours[2] = textureGradClampARB(skies, vec4(direction, 1.0), direction.yzx, direction.zxy, 0.5);
  colours[3] = vec4(interpolateAtCentroid(direction).xy, uv);
  if (direction.x > 0.5) colours[3].zw = interpolateAtOffset(uv, direction.yz * 0.1);
  faded = f16vec2(fade * fade, -fade);
}

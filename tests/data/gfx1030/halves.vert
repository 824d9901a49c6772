#version 450
// Stage inputs and outputs of 16 bits.
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(location = 0) in f16vec3 position;
layout(location = 1) in i16vec2 bias;
layout(location = 2) in uint16_t count;
layout(location = 0) out f16vec2 uv;
layout(location = 1) flat out int16_t lower;
layout(location = 2) flat out uint16_t higher;

void main() {
  gl_Position = vec4(position, float(bias.x));
  uv = position.xy * position.z;
  lower = bias.y - 9s;
  higher = count * 40000us;
}

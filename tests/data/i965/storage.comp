#version 450
// Storage images and texel buffers, arrays of buffers, each atomic, private arrays, and integers of each width.
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 20) in;
layout(binding = 0) buffer Words { uvec4 words[]; };
layout(binding = 1) buffer Tables { uint first; uint entries[]; } tables[3];
layout(binding = 2) uniform Rows { vec4 rows[40]; } constants[2];
layout(binding = 3, r32f) uniform image3D volume;
layout(binding = 4, rgba8) uniform readonly image2DArray layers;
layout(binding = 5, r32ui) uniform uimageBuffer texels;
layout(binding = 6, rg16f) uniform writeonly imageCube cube;
layout(binding = 7, r32i) uniform iimage1DArray lines[2];
layout(binding = 8) buffer Narrow { uint8_t bytes[64]; int16_t shorts[64]; f16vec2 halves[64]; uint64_t longs[64]; };
layout(binding = 9) buffer Atomics { int integers[2]; uint naturals[4]; uint own[]; };
shared uint counts[20];
shared uint16_t pairs[20];
const float steps[5] = float[](0.5, 1.25, -3.0, 9.0, 0.0625);

void main() {
  uint lane = gl_LocalInvocationID.x, i = gl_GlobalInvocationID.x;
  uvec4 u = words[i];
  uint kept[40];
  for (uint at = 0; at < 40; at++) kept[at] = at * u.x;
  kept[u.y * 9 % 40] += tables[1 - gl_WorkGroupID.x].entries[lane] + tables[gl_WorkGroupID.x].entries.length();
  tables[gl_NumWorkGroups.x].entries[32 + i] = kept[u.w * 9 % 40];

  ivec3 at = ivec3(i % 8, i / 8 % 4, i / 32);
  vec4 texel = imageLoad(volume, at) + imageLoad(layers, at) + constants[gl_WorkGroupID.x].rows[lane] * steps[u.x % 5];
  imageStore(volume, at, texel);
  imageStore(cube, ivec3(i % 4, i / 4 % 4, i / 16), texel.wzyx);
  u.x = imageAtomicCompSwap(texels, int(i), 2u, 77u) + imageAtomicExchange(texels, int(i), u.y) + imageSize(texels);
  imageAtomicMin(lines[gl_WorkGroupID.x], ivec2(lane % 8, lane % 3), int(u.z) - 9);

  counts[lane] = u.y;
  pairs[lane] = uint16_t(u.z * 30000);
  barrier();
  u.y = atomicCompSwap(counts[19 - lane], 3u, 8u) + atomicXor(counts[19 - lane], i) + pairs[(lane + 7) % 20];
  atomicMin(integers[0], -int(i));
  atomicMax(integers[1], int(u.w) - 3);
  atomicMin(naturals[0], i + 1);
  atomicAnd(naturals[1], ~u.w);
  atomicAdd(naturals[2], 1);
  atomicAdd(naturals[3], -1);
  u.z = atomicExchange(own[i], u.w) + atomicOr(own[i], 64) + imageSize(layers).z + imageSize(cube).x;

  bytes[i] = bytes[i] * uint8_t(201) + uint8_t(shorts[i] >> 1);
  shorts[i] = (shorts[i] - 9s) * 1001s / int16_t(u.w % 5 + 1);
  halves[i] = halves[i].yx * 2.0hf;
  longs[i] = (longs[i] << (u.w * 11 % 64)) * 0x123456789ul + uint64_t(int64_t(shorts[i]));
  words[i] = u;
}

#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_ARB_shader_viewport_layer_array : require
#include "lookups.glsl"
layout(binding = 14) buffer Seen { uint count; uint most; vec4 points[]; } seen;
layout(binding = 15, r32ui) uniform uimage2D marks;
layout(binding = 16, rgba16f) uniform writeonly image2DArray copies;
layout(location = 0) in vec4 p;
layout(location = 3) in ivec4 n;
layout(location = 0) out vec4 colours[4];
layout(location = 9) out ivec4 numbers;
layout(location = 10, component = 2) out vec2 pair;
out float gl_ClipDistance[5];

void main() {
  colours = vec4[](filtered(p, n), gathered(p, n), fetched(n), indexed(p, n));
  numbers = sizes(n) + 4096 * ivec4(gl_VertexIndex, gl_InstanceIndex, gl_BaseVertex + gl_DrawID, gl_BaseInstance);
  pair = vec2(seen.points.length(), imageLoad(marks, ivec2(7)).x);
  gl_Position = seen.points[gl_VertexIndex];
  gl_PointSize = p.x;
  gl_Layer = n.x;
  gl_ClipDistance = float[](p.x, p.y, p.z, p.w, -p.x);
  if (p.y > 0.4) seen.points[gl_VertexIndex].yz = p.xw;
  atomicAdd(seen.count, 3);
  atomicMax(seen.most, n.y);
#ifdef BDW
  imageAtomicOr(marks, n.xy & 3, 1u << gl_VertexIndex % 32);
  imageStore(copies, ivec3(gl_VertexIndex % 8, gl_VertexIndex / 8, 1), p);
#endif
}

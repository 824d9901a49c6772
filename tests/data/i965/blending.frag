#version 450
// Two sources of blending, each fragment built-in, and writes to memory around demotion and discard.
#extension GL_EXT_demote_to_helper_invocation : require
layout(binding = 0) buffer Counts { uint early; uint late; uint last; };
layout(binding = 1, r32i) uniform iimage2D marks;
layout(location = 0) centroid in vec4 p;
layout(location = 1) noperspective sample in vec2 q;
layout(location = 1, component = 2) noperspective sample in float r;
layout(location = 0, index = 0) out vec4 colour;
layout(location = 0, index = 1) out vec4 factor;
in float gl_ClipDistance[2];

void main() {
  atomicAdd(early, 1);
  if (fract(p.x * 7.0) < 0.25) demote;
  colour = vec4(dFdx(p.y), fwidthFine(q.x), gl_SamplePosition) + gl_FragCoord * r;
  factor = vec4(gl_PointCoord, gl_ClipDistance[1], gl_Layer + gl_PrimitiveID);
#ifdef BDW
  factor.w += gl_SampleID;
#endif
  imageAtomicAdd(marks, ivec2(gl_FragCoord.xy), helperInvocationEXT() ? 100 : 1);
  for (float x = p.z; x < 2.0; x += 0.7) {
    atomicAdd(late, 1);
    if (fract(x * 5.0) < 0.1) discard;
  }
  atomicAdd(last, gl_FrontFacing ? 1 : 32);
  gl_FragDepth = q.y;
  gl_SampleMask[0] = int(p.w * 15.0) & 15;
}

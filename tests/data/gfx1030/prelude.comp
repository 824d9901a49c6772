#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(push_constant) uniform Push { uint a, b, c, d; float p, q, s; };
layout(binding = 0) readonly buffer Floats { vec4 floats[]; };
layout(binding = 1) readonly buffer Words { uvec4 words[]; };
layout(binding = 2) writeonly buffer Results { vec4 results[]; };
layout(binding = 3) writeonly buffer Counts { uvec4 counts[]; };
layout(binding = 4) uniform Table { vec4 table[8]; };
layout(binding = 5) uniform sampler2D images[3];
layout(buffer_reference, buffer_reference_align = 4) buffer Words32 { float at[]; };
shared float tile[256];

void main() {
  uint lane = gl_LocalInvocationID.x, i = gl_WorkGroupID.x * 64u + lane;
  float x = floats[i].x, y = floats[i].y, z = floats[i].z;
  uint u = words[i].x, v = words[i].y;
#define F results[i].x
#define G results[i].z
#define U counts[i].x
#define V counts[i].z

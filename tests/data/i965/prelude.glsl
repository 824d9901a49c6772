#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(location = 0) in vec4 a;
layout(location = 1) in vec4 b;
layout(location = 2) in vec4 c;
layout(location = 3) FLAT in ivec4 m;
layout(location = 4) FLAT in ivec4 n;
layout(location = 0) out vec4 o;
layout(location = 1) out vec4 p;
layout(location = 2) out ivec4 q;
layout(binding = 0) uniform Uniforms { vec4 u, w; mat4 matrix; float s; int count; vec4 table[8]; };
layout(binding = 1) uniform sampler2D image;
layout(binding = 2) uniform sampler2D images[3];

#define LOCALS float x = a.x, y = b.x, z = c.x; int i = m.x, j = n.x, trips = m.y & 7;
#define F o.x
#define G o.y
#define I q.x
#define J q.y

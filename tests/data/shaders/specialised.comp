#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(constant_id = 0) const bool flag = false;
layout(constant_id = 1) const int offset = 1;
layout(constant_id = 2) const float scale = 1.0;
layout(constant_id = 3) const uint64_t wide = 1ul;
layout(constant_id = 4) const double fine = 1.0lf;
layout(constant_id = 5) const int count = 2;
layout(local_size_x = 2, local_size_x_id = 6) in;

const int derived = flag ? offset * 3 + count : -offset;
const ivec2 pair = ivec2(offset, derived).yx;
shared int neighbours[gl_WorkGroupSize.x];

struct Result { int whole; float real; uint64_t big; double exact; };
layout(binding = 0) buffer Results { Result results[8]; };

void main() {
  uint self = gl_LocalInvocationID.x;
  int table[count + 1];
  for (int i = 0; i < table.length(); i++) table[i] = i * pair.x + pair.y + int(self);
  neighbours[self] = table[self % (count + 1)];
  barrier();
  results[self].whole = neighbours[(self + 1) % gl_WorkGroupSize.x];
  if (flag) results[self].real *= scale;
  results[self].big = wide + self;
  results[self].exact = fine * self;
}

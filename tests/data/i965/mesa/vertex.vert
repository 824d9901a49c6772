#version 450
// Vectors, loops, indexed constants and private arrays, a storage buffer, and each way to read a texture.
layout(binding = 0) uniform Constants { mat4 matrix; vec4 rows[8]; ivec4 counts; } constants;
layout(binding = 1) uniform sampler2D colours;
layout(binding = 2) uniform sampler2DShadow depths;
layout(binding = 3) readonly buffer Table { vec4 entries[]; } table;
layout(location = 0) in vec4 position;
layout(location = 1) in ivec2 numbers;
layout(location = 0) out vec4 summed;
layout(location = 1) out vec4 sampled;
layout(location = 2) out ivec4 integers;

void main() {
    vec4 kept[24];
    for (int at = 0; at < 24; at++) kept[at] = position.yzwx * float(at);
    summed = vec4(dot(position.xyz, position.wzy));
    for (int at = 0; at < numbers.x + gl_VertexIndex % 3; at++) {
        if (at == numbers.y) continue;
        if (summed.x > 6.0) break;
        kept[(at * 7) & 15] += summed;
        summed += mix(constants.rows[at & 7], kept[numbers.y & 15], position.x) + table.entries[at];
    }
    sampled = textureLod(colours, position.xy, position.z) + textureGrad(colours, position.zw, position.xy, position.yw)
        + texelFetch(colours, numbers & 3, 1) + textureGather(colours, position.yx, 2)
        + textureGatherOffset(colours, position.yz, numbers) + textureLod(depths, position.xyz, position.w);
    integers = ivec4(numbers.x * constants.counts.y + gl_InstanceIndex, (numbers.y - 9) / (abs(numbers.x) + 1),
        textureSize(colours, numbers.x & 1).y, bitfieldExtract(numbers.y * -77, 2, 5) + findMSB(numbers.x));
    gl_Position = constants.matrix * position;
}

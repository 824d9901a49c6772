#version 450
// Interpolation, derivatives, discard, depth and the sample mask, and each way to read a texture.
layout(binding = 0) uniform sampler2D colours;
layout(binding = 1) uniform sampler2DArrayShadow depths;
layout(binding = 2) uniform samplerCube sky;
layout(binding = 3) uniform sampler2DMS samples;
layout(location = 0) in vec4 smoothed;
layout(location = 1) noperspective in vec2 linear;
layout(location = 2) flat in ivec2 numbers;
layout(location = 0) out vec4 colour;
layout(location = 1) out vec4 other;

void main() {
    colour = texture(colours, linear, smoothed.x) + textureOffset(colours, smoothed.xy, ivec2(-3, 2))
        + textureGrad(colours, linear, smoothed.xy, smoothed.zw) + textureGatherOffset(colours, linear, numbers, 1)
        + texture(depths, smoothed) + textureGather(depths, smoothed.wzy, linear.x) + textureLod(sky, smoothed.xyz - 0.5, 0.0)
        + texelFetch(samples, numbers, numbers.y & 3);
    other = vec4(dFdxFine(linear.x) + dFdyFine(linear.y), dFdyCoarse(smoothed.z), textureQueryLod(colours, linear));
    other += gl_FrontFacing ? gl_FragCoord : gl_FragCoord.wzyx;
    if (fract(smoothed.w * 9.0) < 0.3) discard;
    gl_FragDepth = smoothed.y;
    gl_SampleMask[0] = numbers.x & 15;
}

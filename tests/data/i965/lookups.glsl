// Each kind of sampled image, read in each way that needs no derivatives.
layout(binding = 0) uniform sampler1D line;
layout(binding = 1) uniform sampler1DArray lines;
layout(binding = 2) uniform sampler2D pictures[18];
layout(binding = 3) uniform sampler2DArray layers;
layout(binding = 4) uniform sampler3D volume;
layout(binding = 5) uniform samplerCubeArray skies;
layout(binding = 6) uniform sampler2DArrayShadow depths;
layout(binding = 7) uniform samplerCubeShadow shadow;
layout(binding = 8) uniform isampler2D integers;
layout(binding = 9) uniform sampler2DMSArray samples;
layout(binding = 10) uniform samplerBuffer texels;
layout(binding = 11) uniform texture2D bare[3];
layout(binding = 12) uniform sampler filters[2];
layout(binding = 13) uniform sampler2DShadow depth;
layout(push_constant) uniform Pushed { uint which; float weights[6]; } pushed;

vec4 filtered(vec4 p, ivec4 n) {
  return textureLod(line, p.x, p.y) + textureLodOffset(lines, p.xy, p.z, -2) + textureLod(layers, p.zyx * 2.0, p.w)
    + textureGradOffset(volume, p.xyz, p.yzw, p.wxy, ivec3(1, -1, 1)) + textureLod(skies, vec4(p.xyz - 0.5, p.w * 2.0), 0.0)
    + textureGrad(layers, p.xyz, p.zw, p.yx) + textureGrad(depths, p, p.xy, p.wz) + textureLod(depth, p.xyz, p.w)
    + textureProjLod(pictures[1], p + 2.0, p.x) * pushed.weights[n.y & 3];
}

vec4 gathered(vec4 p, ivec4 n) {
  return textureGather(layers, p.xyz, 3) + textureGatherOffset(pictures[17], p.zw, n.xy, 1) + textureGather(shadow, p.xyz - 0.5, p.w)
    + textureGatherOffset(depths, p.xyz, p.w, n.zw) + textureGatherOffset(depth, p.xy, p.z, ivec2(-20, 9))
    + textureGather(skies, p - 0.25) + vec4(textureGather(integers, p.yw, 2));
}

vec4 fetched(ivec4 n) {
  n &= ivec4(3, 3, 1, 1);
  return texelFetch(line, n.x, n.w) + texelFetch(lines, n.xz, n.w) + texelFetchOffset(layers, n.xyz / 2, n.w, ivec2(1, 2))
    + texelFetch(volume, n.xyz, 0) + texelFetch(samples, n.xyz, n.y) + texelFetch(texels, 9 * n.x) + vec4(texelFetch(integers, n.xy, n.w));
}

vec4 indexed(vec4 p, ivec4 n) {
  return textureLod(pictures[pushed.which * 5 % 18], p.xy, p.z) + textureLod(pictures[(pushed.which * 7 & 15) + 2], p.zw, 0.0)
    + textureLod(sampler2D(bare[pushed.which % 3], filters[pushed.which & 1]), p.yz * 3.0, p.x);
}

ivec4 sizes(ivec4 n) {
  return ivec4(textureSize(volume, n.x & 1), textureQueryLevels(layers)) + 16 * ivec4(textureSize(skies, 0), textureSamples(samples))
    + 256 * ivec4(textureSize(lines, 1), textureSize(texels), textureSize(samples).z);
}

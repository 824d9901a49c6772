#version 450
// Four point lights with a diffuse and a specular term.

struct Light { vec4 position; vec4 colour; };
layout(set = 0, binding = 0) uniform Scene { Light lights[4]; vec4 eye; float exposure; } scene;
layout(set = 0, binding = 1) uniform sampler2D albedoMap;

layout(location = 0) in vec3 worldPosition;
layout(location = 1) in vec3 worldNormal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 colour;

vec3 shade(Light light, vec3 albedo, vec3 normal, vec3 toEye) {
    vec3 toLight = light.position.xyz - worldPosition;
    float falloff = 1.0 / (length(toLight) * length(toLight) + 1.0);
    float facing = max(dot(normal, normalize(toLight)), 0.0);
    float gloss = pow(max(dot(normal, normalize(normalize(toLight) + toEye)), 0.0), 4.0);
    return albedo * light.colour.rgb * facing * falloff * light.colour.a + light.colour.rgb * gloss * falloff;
}

void main() {
    vec4 albedo = texture(albedoMap, uv);
    vec3 normal = normalize(worldNormal), toEye = normalize(scene.eye.xyz - worldPosition);
    vec3 sum = vec3(0.0);
    for (int i = 0; i < 4; i++) {
        sum += shade(scene.lights[i], albedo.rgb, normal, toEye);
    }
    colour = vec4(sum * scene.exposure * 0.5, albedo.a);
}

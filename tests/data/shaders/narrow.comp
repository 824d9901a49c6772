#version 450
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
// These types may be loaded, stored and converted, but not computed with, and have no constants.
layout(binding = 0) buffer Data { f16vec2 pair; float16_t half_; int16_t short_; uint8_t byte_; int flag; };

void main() {
    if (gl_GlobalInvocationID.x != 0u) return;
    pair = f16vec2(vec2(pair).yx * 2.0);
    half_ = float16_t(1.5);
    if (flag > 1) short_ = int16_t(-3); else short_ = int16_t(int(uint(byte_)));
    byte_ = uint8_t(200u);
}

/* Conversions to and from the 16-bit floats, on their bits: `_Float16` would need the compiler's
 * own library.
 */

uint32_t bits_of(float x) { return (union { float x; uint32_t bits; }){.x = x}.bits; }

float float_of(uint32_t bits) { return (union { float x; uint32_t bits; }){.bits = bits}.x; }

float widen_bf16(uint16_t x) { return float_of((uint32_t)x << 16); }

/* Rounds to nearest, ties to even. A NaN gets its quiet bit, so that it cannot turn into an infinity. */
uint16_t narrow_bf16(float x) {
    uint32_t bits = bits_of(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* The multiplication moves the exponent's bias, and normalises a subnormal. */
float widen_f16(uint16_t x) {
    uint32_t sign = (uint32_t)(x & 0x8000) << 16, size = (uint32_t)(x & 0x7FFF) << 13;
    return float_of(sign | (size >= 0x7C00 << 13 ? size | 0x7F800000 : bits_of(float_of(size) * 0x1p112f)));
}

/* A float near 0.5 has the spacing of f16's subnormals, so adding 0.5 rounds to one of them. */
uint16_t narrow_f16(float x) {
    uint32_t sign = bits_of(x) >> 16 & 0x8000, size = bits_of(x) & 0x7FFFFFFF;
    uint32_t subnormal = bits_of(float_of(size) + 0.5f) - bits_of(0.5f);
    uint32_t normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    uint32_t huge = size > 0x7F800000 ? 0x7E00 | (size >> 13 & 0x3FF) : 0x7C00;
    return sign | (size >= bits_of(0x1p16f) ? huge : size < bits_of(0x1p-14f) ? subnormal : normal);
}

/* Rounds to odd: toward zero, with the last bit set if anything was lost. Narrowing the result further then
 * gives what a single rounding would.
 */
float sticky_float(double x) {
    float near = (float)x;
    uint32_t toward_zero = bits_of(near) - (__builtin_fabs(near) > __builtin_fabs(x));
    return float_of(toward_zero | (near != x));
}

/* Conversions to and from the dtypes that C lacks, on their bits: `_Float16` would need the compiler's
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

/* Widens the exponent and the significand of a float of 8 bits or less. `bias` is its exponent's. */
float widen_small(uint32_t size, int precision, int bias) {
    const uint32_t exponent = size >> (precision - 1);
    const float subnormal = size * float_of((uint32_t)(129 - bias - precision) << 23);
    return exponent ? float_of((size << (24 - precision)) + ((uint32_t)(127 - bias) << 23)) : subnormal;
}

/* The reverse, to nearest even, for a magnitude. It goes on counting past the format's largest number. */
uint32_t narrow_small(uint32_t size, int precision, int bias) {
    const int dropped = 24 - precision;
    const float magic = float_of((uint32_t)(128 - bias + dropped) << 23);
    const uint32_t normal = (size - ((uint32_t)(127 - bias) << 23) + (1u << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
    return size < (uint32_t)(128 - bias) << 23 ? bits_of(float_of(size) + magic) - bits_of(magic) : normal;
}

/* f8e4m3 has no infinity, so what is too large becomes NaN, which is all ones. */
float widen_f8e4m3(uint8_t x) {
    const uint32_t size = (x & 0x7F) == 0x7F ? 0x7FC00000 : bits_of(widen_small(x & 0x7F, 4, 7));
    return float_of((uint32_t)(x & 0x80) << 24 | size);
}

uint8_t narrow_f8e4m3(float x) {
    const uint32_t size = narrow_small(bits_of(x) & 0x7FFFFFFF, 4, 7);
    return (bits_of(x) >> 24 & 0x80) | (size < 0x7F ? size : 0x7F);
}

float widen_f8e5m2(uint8_t x) { return widen_f16(x << 8); }

uint8_t narrow_f8e5m2(float x) {
    const uint32_t size = narrow_small(bits_of(x) & 0x7FFFFFFF, 3, 15);
    return (bits_of(x) >> 24 & 0x80) | (x != x ? 0x7E : size < 0x7C ? size : 0x7C);
}

/* f4e2m1 has no NaN either, and saturates. As in ml_dtypes, any bit above the third makes it negative, and a NaN
 * becomes a zero of the other sign.
 */
float widen_f4e2m1(uint8_t x) { return float_of((uint32_t)(x > 7) << 31 | bits_of(widen_small(x & 7, 2, 1))); }

uint8_t narrow_f4e2m1(float x) {
    const uint32_t sign = bits_of(x) >> 28 & 8, size = narrow_small(bits_of(x) & 0x7FFFFFFF, 2, 1);
    return x != x ? sign ^ 8 : sign | (size < 7 ? size : 7);
}

int8_t widen_i4(uint8_t x) { return ((x & 15) ^ 8) - 8; }

uint8_t narrow_i4(int8_t x) { return x & 15; }

uint8_t widen_u4(uint8_t x) { return x & 15; }

uint8_t narrow_u4(uint8_t x) { return x & 15; }

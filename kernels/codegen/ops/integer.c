/* Ops that signed and unsigned integers share. They wrap, and none traps. */

T floor(T x) { return x; }

T ceil(T x) { return x; }

T round(T x) { return x; }

T trunc(T x) { return x; }

T maximum(T a, T b) { return a > b ? a : b; }

T minimum(T a, T b) { return a < b ? a : b; }

truth isnan(T x) { return 0; }

truth isinf(T x) { return 0; }

truth isfinite(T x) { return 1; }

T bitwise_and(T a, T b) { return a & b; }

T bitwise_or(T a, T b) { return a | b; }

T bitwise_xor(T a, T b) { return a ^ b; }

T bitwise_not(T x) { return ~x; }

T shift_left(T x, uint64_t count) { return count < BITS ? (T)((uint64_t)x << count) : 0; }

T power_by_squaring(T base, T exponent) {
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square) result *= rest & 1 ? square : 1;
    return (T)result;
}

/* Casts from a float: truncates, clamps to the type's range, and gives 0 for a NaN. */
T saturate(double x) { return x != x ? 0 : x <= LOWEST ? LOWEST : x >= HIGHEST ? HIGHEST : (T)x; }

/* Ops on floats whose results are exact. T is float or double: the 16-bit types are widened first. */

T abs(T x) { return LIBM(fabs)(x); }

T sign(T x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; }

T reciprocal(T x) { return 1 / x; }

T sqrt(T x) { return LIBM(sqrt)(x); }

T floor(T x) { return LIBM(floor)(x); }

T ceil(T x) { return LIBM(ceil)(x); }

T round(T x) { return LIBM(rint)(x); }

T trunc(T x) { return LIBM(trunc)(x); }

T leaky_relu(T x, T alpha) { return x >= 0 ? x : alpha * x; }

T div(T a, T b) { return a / b; }

T fmod(T a, T b) { return LIBM(fmod)(a, b); }

T remainder(T a, T b) {
    T rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Divides by way of the remainder, which is exact. The floor of a rounded quotient can be one too large. */
T floor_div(T a, T b) {
    T rest = fmod(a, b);
    T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    T whole = floor(quotient);
    return b == 0 ? a / b : quotient == 0 ? copysign(0, a / b) : whole + (quotient - whole > (T)0.5);
}

/* The extremes propagate NaN, and rank -0 below +0. */
T maximum(T a, T b) { return (a != a) | (a > b) | ((a == b) & (raw(a) >= 0)) ? a : b; }

T minimum(T a, T b) { return (a != a) | (a < b) | ((a == b) & (raw(a) < 0)) ? a : b; }

T relu(T x) { return x <= 0 ? 0 : x; }

/* A float's bits as a signed integer, and back. */
SIGNED raw(T x) { return (union { T x; SIGNED bits; }){.x = x}.bits; }

T of_raw(SIGNED bits) { return (union { T x; SIGNED bits; }){.bits = bits}.x; }

/* A rank is an integer that sorts as its float does, so that a loop can find an extreme with vector
 * instructions. A NaN gets the rank that wins, which converts back to a NaN.
 */
SIGNED rank_in_maximum(T x) { return x != x ? (SIGNED)(UINT64_MAX >> (65 - BITS)) : mirrored(raw(x)); }

SIGNED rank_in_minimum(T x) { return x != x ? ~(SIGNED)(UINT64_MAX >> (65 - BITS)) : mirrored(raw(x)); }

T of_rank(SIGNED rank) { return of_raw(mirrored(rank)); }

/* Flips all but the sign bit of a negative number: from sign and magnitude to integer order, or back. */
SIGNED mirrored(SIGNED bits) { return bits ^ (bits >> (BITS - 1) & (SIGNED)(UINT64_MAX >> (65 - BITS))); }

T copysign(T a, T b) { return LIBM(copysign)(a, b); }

T axpy(T x, T y, T alpha) { return x + alpha * y; }

T fma(T a, T b, T c) { return LIBM(fma)(a, b, c); }

truth isnan(T x) { return x != x; }

truth isinf(T x) { return abs(x) == LIBM(inf)(); }

truth isfinite(T x) { return abs(x) < LIBM(inf)(); }

truth signbit(T x) { return copysign(1, x) < 0; }

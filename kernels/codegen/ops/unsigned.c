/* Ops on unsigned integers. */

T abs(T x) { return x; }

T sign(T x) { return x > 0; }

truth signbit(T x) { return 0; }

T div(T a, T b) { return b == 0 ? 0 : a / b; }

T fmod(T a, T b) { return b == 0 ? 0 : a % b; }

T floor_div(T a, T b) { return div(a, b); }

T remainder(T a, T b) { return fmod(a, b); }

T pow(T a, T b) { return power_by_squaring(a, b); }

T shift_right(T x, uint64_t count) { return count < BITS ? x >> count : 0; }

/* Converts to double. Low bits that would be lost set a sticky bit, so that a later rounding still
 * sees them.
 */
double sticky_double(T x) {
    uint64_t wide = x, kept = (wide & ~0x7FF) | ((wide & 0x7FF) != 0) << 11;
    return (double)(wide >> 53 == 0 ? wide : kept);
}

/* Ops on signed integers. The lowest value divided by -1 would trap, so -1 never reaches a division. */

T abs(T x) { return x < 0 ? -x : x; }

T sign(T x) { return (x > 0) - (x < 0); }

truth signbit(T x) { return x < 0; }

T div(T a, T b) { return b == 0 ? 0 : b == -1 ? -a : a / b; }

T fmod(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }

T floor_div(T a, T b) { return div(a, b) - (fmod(a, b) != 0 && (a < 0) != (b < 0)); }

T remainder(T a, T b) { return fmod(a, b) + (fmod(a, b) != 0 && (a < 0) != (b < 0) ? b : 0); }

T pow(T a, T b) { return b >= 0 ? power_by_squaring(a, b) : a == 1 || a == -1 ? (b & 1 ? a : 1) : 0; }

T shift_right(T x, uint64_t count) { return x >> (count < BITS ? count : BITS - 1); }

/* Converts to double. Low bits that would be lost set a sticky bit, so that a later rounding still
 * sees them.
 */
double sticky_double(T x) {
    int64_t wide = x, kept = (wide & ~0x7FF) | ((wide & 0x7FF) != 0) << 11;
    return (double)(wide >> 53 == 0 || wide >> 53 == -1 ? wide : kept);
}

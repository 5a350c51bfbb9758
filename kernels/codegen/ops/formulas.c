/* The host's functions that have one formula for f32 and f64, over the polynomials of each. None branches. */

/* Returns min(|x|, most), and `most` for a NaN. On the bits this is one integer instruction. */
T size_up_to(T x, T most) {
    SIGNED size = raw(abs(x));
    return of_raw(size < raw(most) ? size : raw(most));
}

/* As `?:`, but on the bits, so that the C compiler does not move the work for a side into a branch. */
T choose(int condition, T a, T b) { return of_raw((raw(a) & -(SIGNED)condition) | (raw(b) & ~-(SIGNED)condition)); }

T or_nan(T x, T usual) { return x != x ? x : usual; }

/* Returns `usual` for a positive finite x, and otherwise what every logarithm gives: -inf, NaN or inf. */
T or_edge(T x, T usual) {
    T edge = x == 0 ? -LIBM(inf)() : x < 0 ? LIBM(nan)("") : x;
    return (x > 0) & (x < LIBM(inf)()) ? usual : edge;
}

/* log(1 + x), corrected by what rounding the sum lost. */
T log1p(T x) {
    T sum = 1 + x;
    return x == 0 ? x : or_edge(sum, log(sum) + (x - (sum - 1)) / sum);
}

/* pow(a, b), where `size` is e^(b log |a|). */
T signed_power(T a, T b, T size) {
    T whole = round(0.5f * b) == 0.5f * b ? size : copysign(size, a);
    T usual = round(b) == b ? whole : (a < 0) & (a > -LIBM(inf)()) ? LIBM(nan)("") : size;
    return choose((b == 0) | (a == 1) | ((a == -1) & (abs(b) == LIBM(inf)())), 1, usual);
}

T tanh(T x) {
    T grown = middling_expm1(2 * size_up_to(x, 20));
    return or_nan(x, copysign(grown / (grown + 2), x));
}

/* e^|x| overflows before sinh and cosh do. So a large |x| is lowered by 2, and `raised` makes up for that. */
T lowered(T x) { return size_up_to(abs(x) > 40 ? abs(x) - 2 : x, BITS == 32 ? 88 : 709); }

T raised(T x, T twice) { return or_nan(x, twice * (abs(x) > 40 ? (T)3.694528049465325 : 0.5f)); }

T sinh(T x) {
    T grown = middling_expm1(lowered(x));
    return copysign(raised(x, grown + grown / (grown + 1)), x);
}

T cosh(T x) {
    T power = exp(lowered(x));
    return raised(x, power + 1 / power);
}

/* log(1 + usual), or log(2 a) if `a` is so large that it hides all else. */
T log1p_or_doubled(T a, T usual) {
    return log1p(choose(a > 0x1p28f, a - 1, usual)) + (a > 0x1p28f ? (T)0.6931471805599453 : 0);
}

T asinh(T x) {
    T a = abs(x);
    return copysign(log1p_or_doubled(a, fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x);
}

T acosh(T x) {
    T t = x - 1;
    return log1p_or_doubled(x, t + sqrt(x < 1 ? -1 : fma(t, t, 2 * t)));
}

T atanh(T x) { return copysign(0.5f * log1p(2 * abs(x) / (1 - abs(x))), x); }

T tan(T x) { return sin(x) / cos(x); }

/* n pi / 4 + x, with the digits of pi that T has no room for. */
T plus_eighth_turns(T n, T x) {
    const T high = (T)0.7853981633974483, low = BITS == 32 ? (T)-2.1855695e-08 : (T)3.061616997868383e-17;
    return fma(n, high, fma(n, low, x));
}

/* The angle of the point (b, a), or of (-b, a) if `is_mirrored`, from the nearest multiple of pi / 4. */
T angle(T a, T b, int is_mirrored) {
    const T slope = (T)2.414213562373095;
    T n = a * slope <= b ? 0 : a <= b * slope ? 1 : 2;
    T t = (n == 0 ? a : n == 1 ? a - b : -b) / (n == 0 ? b : n == 1 ? a + b : a), z = t * t;
    T rest = fma(t * z, atan_series(z), t);
    return plus_eighth_turns(is_mirrored ? 4 - n : n, is_mirrored ? -rest : rest);
}

T atan(T x) { return copysign(angle(abs(x), 1, 0), x); }

/* Scales the point so that nothing overflows or is subnormal. Equal sizes, even 0 or inf, are made 0 or 1. */
T atan2(T y, T x) {
    T larger = abs(y) > abs(x) ? abs(y) : abs(x), scale = larger > 0x1p100f ? 0.25f : larger < 0x1p-60f ? 0x1p60f : 1;
    T a = abs(y) * scale, b = abs(x) * scale;
    return copysign(angle(choose(a == b, y != 0, a), choose(a == b, 1, b), raw(x) < 0), y);
}

/* asin(|x|) if |x| <= 1 / 2, and otherwise acos(|x|) / 2, which is asin(sqrt((1 - |x|) / 2)). */
T folded_asin(T x) {
    T a = abs(x), z = a <= 0.5f ? a * a : fma(a, -0.5f, 0.5f), s = choose(a <= 0.5f, a, sqrt(z));
    return fma(s * z, asin_series(z), s);
}

T asin(T x) {
    T folded = folded_asin(x);
    return copysign(abs(x) <= 0.5f ? folded : plus_eighth_turns(2, -2 * folded), x);
}

T acos(T x) {
    T folded = copysign(folded_asin(x), x);
    return plus_eighth_turns(abs(x) <= 0.5f ? 2 : x < 0 ? 4 : 0, abs(x) <= 0.5f ? -folded : 2 * folded);
}

/* Scales both by a power of two, so that the squares stay in range. */
T hypot(T a, T b) {
    const T large = (T)(BITS == 32 ? 0x1p50 : 0x1p400), far = (T)(BITS == 32 ? 0x1p90 : 0x1p700);
    T larger = abs(a) > abs(b) ? abs(a) : abs(b), smaller = abs(a) > abs(b) ? b : a;
    T scale = larger > large ? 1 / far : larger < 1 / large ? far : 1;
    T back = larger > large ? far : larger < 1 / large ? 1 / far : 1;
    T x = larger * scale, y = smaller * scale;
    return choose((abs(a) == LIBM(inf)()) | (abs(b) == LIBM(inf)()), LIBM(inf)(), sqrt(fma(x, x, y * y)) * back);
}

/* erfcx(a) for a >= 0. The quotient t is corrected for the rounding of its sum and difference. */
T positive_erfcx(T a) {
    T held = size_up_to(a, 0x1p60f), inverse = 1 / (held + 3), t = (held - 3) * inverse;
    t = fma(fma(-t, held, fma(t + 1, -3, held)), inverse, t);
    return fma(erfcx_series(t), 0.5f, 0.5f) / (a + 0.5f);
}

/* factor * e^(sign x^2), which is zero or infinite beyond the limit. */
T times_exp_of_square(T factor, T sign, T x) {
    T a = size_up_to(x, BITS == 32 ? 11 : 28), high = sign * a * a;
    return times_exp(factor, high, fma(sign * a, a, -high));
}

T erfc(T x) {
    T tail = times_exp_of_square(positive_erfcx(abs(x)), -1, x);
    return x < 0 ? 2 - tail : tail;
}

T erfcx(T x) {
    T usual = positive_erfcx(abs(x));
    return choose(x < 0, times_exp_of_square(2, 1, x) - usual, usual);
}

/* Ops on floats whose results are approximate. The op table in ir/ops.py bounds each one's error. */

T exp(T x) { return LIBM(exp)(x); }

T exp2(T x) { return LIBM(exp2)(x); }

T expm1(T x) { return LIBM(expm1)(x); }

T log(T x) { return LIBM(log)(x); }

T log2(T x) { return LIBM(log2)(x); }

T log10(T x) { return LIBM(log10)(x); }

T log1p(T x) { return LIBM(log1p)(x); }

T sin(T x) { return LIBM(sin)(x); }

T cos(T x) { return LIBM(cos)(x); }

T tan(T x) { return LIBM(tan)(x); }

T asin(T x) { return LIBM(asin)(x); }

T acos(T x) { return LIBM(acos)(x); }

T atan(T x) { return LIBM(atan)(x); }

T sinh(T x) { return LIBM(sinh)(x); }

T cosh(T x) { return LIBM(cosh)(x); }

T tanh(T x) { return LIBM(tanh)(x); }

T asinh(T x) { return LIBM(asinh)(x); }

T acosh(T x) { return LIBM(acosh)(x); }

T atanh(T x) { return LIBM(atanh)(x); }

T erf(T x) { return LIBM(erf)(x); }

T erfc(T x) { return LIBM(erfc)(x); }

T lgamma(T x) { return LIBM(lgamma)(x); }

T pow(T a, T b) { return LIBM(pow)(a, b); }

T hypot(T a, T b) { return LIBM(hypot)(a, b); }

T atan2(T y, T x) { return LIBM(atan2)(y, x); }

T rsqrt(T x) { return 1 / sqrt(x); }

/* The exponent is never positive, so the negative tail underflows gradually. */
T sigmoid(T x) {
    T small = exp(-abs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

/* In double, since the negative tail magnifies the rounding of its argument. */
T gelu(T x) { return (T)(0.5 * erfc_f64(x * -0.70710678118654752) * x); }

/* 1 + tanh(u) is 2 sigmoid(2u), which does not cancel. */
T gelu_tanh(T x) { return (T)(x * sigmoid_f64(1.5957691216057308 * (x + 0.044715 * x * x * x))); }

/* Past 26 erfc underflows, and the asymptotic series has converged. `lost` is what rounding x * x dropped. */
T erfcx(T x) {
    double square = (double)x * x, lost = fma_f64(x, x, -square), small = 0.5 / square, series = 1;
    for (int term = 15; term > 0; term -= 2) series = 1 - term * small * series;
    double far = series * 0.56418958354775629 / x, near = exp_f64(square) * (1 + lost) * erfc_f64(x);
    return (T)(x > 26 ? far : x < -27 ? __builtin_inf() : near);
}

/* Reflects a negative x, steps up past 10 by psi(x) = psi(x + 1) - 1 / x, then takes the asymptotic series. */
T digamma(T x) {
    const double pi = 3.14159265358979324, fraction = x - round_f64(x);
    double y = x < 0 ? 1.0 - x : x, steps = 0;
    for (; y < 10; y += 1) steps += 1 / y;
    double z = 1 / (y * y), tail = 1.0 / 132 - z * (691.0 / 32760 - z * (1.0 / 12 - z * 3617.0 / 8160));
    double series = z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * (1.0 / 240 - z * tail))));
    double value = log_f64(y) - 0.5 / y - series - steps;
    return (T)(x >= 0 || x != x ? value : fraction == 0 ? __builtin_nan("") : value - pi / tan_f64(pi * fraction));
}

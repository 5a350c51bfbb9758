/* The f32 functions on the host, with no branch or call, so that a loop of them vectorises. T is float.
 *
 * Each polynomial is a fit of what its comment names. formulas.c has more, and benchmarks/accuracy.py
 * measures them all.
 */

/* Adding this constant leaves the nearest integer in a float's low bits, plus twice the exponent's bias. */
T shifter(void) { return 0x1.8p23f + 254; }

/* x * 2^n, where `shifted` is n + shifter(). In two steps, so that it overflows and underflows as it should. */
T scaled(T x, T shifted) {
    uint32_t both = bits_of(shifted), half = both >> 1;
    return x * float_of(half << 23) * float_of((both - half) << 23);
}

/* e^r - 1 for |r| < 0.3475. */
T small_expm1(T r) {
    T q = fma(fma(fma(fma(0.0013870526f, r, 0.008366447f), r, 0.04166744f), r, 0.16666545f), r, 0.49999997f);
    return fma(q, r * r, r);
}

/* The range reduction x - n * log(2), where `shifted` is n + shifter(). */
T past_doublings(T x, T shifted) {
    T n = shifted - shifter();
    return fma(n, 1.9046542e-09f, fma(n, -0.6931472f, x));
}

/* Out of range, it selects another result at the end. Clamping x first would lengthen the critical path. */
T exp(T x) {
    T shifted = fma(x, 1.442695f, shifter()), r = past_doublings(x, shifted);
    T q = fma(fma(fma(fma(0.0013818698f, r, 0.008368716f), r, 0.041668292f), r, 0.16666521f), r, 0.49999994f);
    T usual = scaled(fma(fma(q, r, 1), r, 1), shifted);
    return of_raw((raw(usual) & -(SIGNED)!(abs(x) > 104)) | (x > 104 ? raw(__builtin_inff()) : 0));
}

/* factor * e^(high + low), for a sum within 170 of zero. Neither the sum nor the power is rounded on the way. */
T times_exp(T factor, T high, T low) {
    T shifted = fma(high + low, 1.442695f, shifter()), n = shifted - shifter();
    T r = fma(n, -0.693145751953125f, high) + fma(n, -1.4286068e-06f, low);
    return scaled(fma(factor, small_expm1(r), factor), shifted);
}

T exp2(T x) {
    T held = copysign(size_up_to(x, 160), x), shifted = held + shifter();
    return or_nan(x, scaled(1 + small_expm1((held - (shifted - shifter())) * 0.6931472f), shifted));
}

/* e^x - 1 for -20 < x <= 88. */
T middling_expm1(T x) {
    T shifted = fma(x, 1.442695f, shifter()), power = float_of((bits_of(shifted) - 127) << 23);
    return fma(small_expm1(past_doublings(x, shifted)), power, power - 1);
}

T expm1(T x) { return x > 80 ? exp(x) : x < -19 ? -1 : copysign(middling_expm1(x), x); }

/* A positive finite x is fraction(x) * 2^exponent(x), with the fraction between 2/3 and 4/3. */
SIGNED centred_bits(T x) { return raw(x < 0x1p-126f ? x * 0x1p23f : x) - 0x3F2AAAAB; }

T exponent(T x) { return (T)(centred_bits(x) >> 23) - (x < 0x1p-126f ? 23 : 0); }

T fraction(T x) { return float_of((centred_bits(x) & 0x7FFFFF) + 0x3F2AAAAB); }

/* log(1 + f) for |f| <= 1/3. */
T small_log1p(T f) {
    T q = fma(fma(fma(fma(0.14020583f, f, -0.15383598f), f, 0.13997135f), f, -0.1641703f), f, 0.20011073f);
    return fma(fma(fma(fma(q, f, -0.2500775f), f, 0.333332f), f, -0.49999937f), f * f, f);
}

T log(T x) { return or_edge(x, fma(exponent(x), 0.6931472f, small_log1p(fraction(x) - 1))); }

T log2(T x) { return or_edge(x, fma(small_log1p(fraction(x) - 1), 1.442695f, exponent(x))); }

T log10(T x) {
    T rest = fma(exponent(x), -1.4320989e-08f, small_log1p(fraction(x) - 1) * 0.4342945f);
    return or_edge(x, fma(exponent(x), 0.30103f, rest));
}

/* Near zero a fit of erf(x) / x - 1, and further out one of log(erfc(x)) / x. */
T erf(T x) {
    T a = size_up_to(x, 4), s = x * x;
    T near = fma(fma(fma(-0.0005959555f, s, 0.004987348f), s, -0.026762964f), s, 0.11281731f);
    near = fma(fma(fma(near, s, -0.3761249f), s, 0.12837915f), a, a);
    T far = fma(fma(fma(0.00021398548f, a, -0.003214972f), a, 0.022890048f), a, -0.10526201f);
    far = fma(fma(far, a, -0.63571817f), a, -1.1285144f) * a;
    return copysign(abs(x) >= 0.925f ? middling_expm1(far) : near, x);
}

/* gelu(-a) is -t * e^(-a^2 / 2 + s), where t is a / (a + 3), and the rest, s, is smooth enough in t to fit. */
T gelu(T x) {
    T a = size_up_to(x, 15), t = a / (a + 3), half = -0.5f * a, high = half * a;
    T s = fma(fma(fma(fma(-0.17735997f, t, 0.6582615f), t, -0.8221432f), t, 0.3401226f), t, -0.13521026f);
    s = fma(fma(fma(fma(s, t, 0.23861206f), t, 0.22516759f), t, -0.25821036f), t, -1.393659f);
    T tail = times_exp(t, high, fma(s, t, 0.40546513f + fma(half, a, -high)));
    return copysign(relu(x) - tail, x);
}

/* x * sigmoid(u). The negative tail magnifies the rounding of u, so -|u| is carried as two floats. The constant
 * term is cut short, so that taking `rate` from it is exact.
 */
T gelu_tanh(T x) {
    T a = size_up_to(x, 12), square = a * a, rate = fma(square, -0.071354814f, -1.595703125f);
    T lost = fma(fma(a, a, -square), -0.071354814f, fma(square, -2.3988325e-09f, -6.59966e-05f));
    lost += fma(square, -0.071354814f, -1.595703125f - rate);
    T high = rate * a, low = fma(lost, a, fma(rate, a, -high));
    T tail = times_exp(a, high, low);
    return (x < 0 ? -tail : x) / (1 + times_exp(1, high, low));
}

/* sin(pi * (|x| / pi - shift)), in double. A large x is a multiple of a power of two, so the leading digits of
 * 1 / pi would add only whole turns, and are left out.
 */
T half_turns(T x, double shift) {
    double a = abs(x), high = 0x1.45f306dc9c883p-2, low = -0x1.6b01ec5417056p-56;
    high = a < 0x1p46 ? high : 0x1.b727220a94fe1p-24, low = a < 0x1p46 ? low : 0x1.d5f47d4d37703p-79;
    high = a < 0x1p67 ? high : 0x1.054a7f09d5f48p-47, low = a < 0x1p67 ? low : -0x1.596447e493ad5p-102;
    high = a < 0x1p88 ? high : 0x1.fc2757d1f534ep-65, low = a < 0x1p88 ? low : -0x1.1f924eb53361ep-120;
    high = a < 0x1p109 ? high : 0x1.f47d4d377036ep-87, low = a < 0x1p109 ? low : -0x1.d6a66c3bc6fbep-141;
    double whole = round_f64(fma_f64(a, high, -shift)), r = fma_f64(a, low, fma_f64(a, high, -shift - whole));
    double s = r * r, q = fma_f64(fma_f64(-0.007021039135345113, s, 0.08204687604702568), s, -0.5992516963281895);
    q = fma_f64(fma_f64(fma_f64(q, s, 2.5501633041905656), s, -5.16771276555939), s, 3.1415926535606737);
    return (T)(q * (round_f64(0.5 * whole) == 0.5 * whole ? r : -r));
}

T sin(T x) { return half_turns(x, 0) * copysign(1, x); }

T cos(T x) { return -half_turns(x, 0.5); }

/* In double, by the series of atanh and of exp, closely enough that a power which is a float comes out exact. */
T pow(T a, T b) {
    double m = fraction(abs(a)), s = (m - 1) / (m + 1), z = s * s;
    double series = fma_f64(fma_f64(fma_f64(fma_f64(1.0 / 15, z, 1.0 / 13), z, 1.0 / 11), z, 1.0 / 9), z, 1.0 / 7);
    series = fma_f64(fma_f64(fma_f64(series, z, 1.0 / 5), z, 1.0 / 3), z, 1);
    double t = b * fma_f64(s * 2.8853900817779268, series, or_edge(abs(a), exponent(abs(a))));
    t = t < -200 ? -200 : t > 200 ? 200 : t;
    double shifted = t + (0x1.8p52 + 1023), r = (t - (shifted - (0x1.8p52 + 1023))) * 0.6931471805599453;
    double q = fma_f64(fma_f64(fma_f64(fma_f64(1.0 / 362880, r, 1.0 / 40320), r, 1.0 / 5040), r, 1.0 / 720), r, 1.0 / 120);
    q = fma_f64(fma_f64(fma_f64(fma_f64(fma_f64(q, r, 1.0 / 24), r, 1.0 / 6), r, 0.5), r, 1), r, 1);
    return signed_power(a, b, (T)(q * of_raw_f64((int64_t)((uint64_t)raw_f64(shifted) << 52))));
}

/* (atan(t) / t - 1) / z, where z is t^2 and |t| <= tan(pi / 8). */
T atan_series(T z) {
    T q = fma(fma(fma(fma(-0.06449835f, z, 0.107430995f), z, -0.14263897f), z, 0.19999538f), z, -0.3333333f);
    return q;
}

/* (asin(s) / s - 1) / z, where z is s^2 and |s| <= 1 / 2. */
T asin_series(T z) {
    T q = fma(fma(fma(fma(0.033690847f, z, 0.017149238f), z, 0.031100662f), z, 0.044599403f), z, 0.07500094f);
    q = fma(q, z, 0.16666666f);
    return q;
}

/* (1 + 2 a) erfcx(a) - 1, where t is (a - 3) / (a + 3) and a >= 0. */
T erfcx_series(T t) {
    T q = fma(fma(fma(fma(8.007455e-05f, t, -9.253769e-05f), t, -0.0007340821f), t, 0.0018750603f), t, 0.0025067786f);
    q = fma(fma(fma(fma(q, t, -0.02376356f), t, 0.0683132f), t, -0.11927528f), t, 0.12964472f);
    q = fma(fma(fma(q, t, -0.047562156f), t, -0.1356211f), t, 0.25300807f);
    return q;
}

/* Sets the sine and the cosine of pi times the distance from x to the nearest whole number, in double. */
void around_whole(T x, double *sine, double *cosine) {
    double half = 1.5707963267948966 * (x - round(x)), s = small_sin_f64(half, 0), c = small_cos_f64(half, 0);
    *sine = 2 * s * c, *cosine = (c - s) * (c + s);
}

/* y (y + 1) ... (y + 7), whose logarithm is lgamma(y + 8) - lgamma(y). It also sets the derivative. */
double rising(double y, double *slope) {
    double u = y * (y + 7), outer = u * (u + 12), inner = (u + 6) * (u + 10);
    *slope = (2 * y + 7) * ((2 * u + 12) * inner + (2 * u + 16) * outer);
    return outer * inner;
}

/* In double, by Stirling's series. A negative x is reflected, and a small one is stepped up by 8. */
T lgamma(T x) {
    double y = x < 0 ? 1.0 - x : abs(x), slope, steps = y < 8 ? rising(y, &slope) : 1, sine, cosine;
    around_whole(x, &sine, &cosine);
    y = y < 8 ? y + 8 : y;
    double r = 1 / y, z = r * r, tail = 1.0 / 1188 - z * (691.0 / 360360 - z * (1.0 / 156 - z * 3617.0 / 122400));
    double series = r * (1.0 / 12 - z * (1.0 / 360 - z * (1.0 / 1260 - z * (1.0 / 1680 - z * tail))));
    double stirling = fma_f64(y - 0.5, log_f64(y), 0.9189385332046728 + series - y);
    double rest = log_f64(x < 0 ? 3.141592653589793 * steps / abs_f64(sine) : 1 / steps);
    T usual = (T)(x < 0 ? rest - stirling : rest + stirling);
    return choose(abs(x) == __builtin_inff(), abs(x), choose((x == 1) | (x == 2), 0, usual));
}

/* In double, by the derivative of the same formulas. */
T digamma(T x) {
    double y = x < 0 ? 1.0 - x : x, slope, product = rising(y, &slope), sine, cosine;
    double steps = y < 8 ? slope / product : 0;
    around_whole(x, &sine, &cosine);
    y = y < 8 ? y + 8 : y;
    double r = 1 / y, z = r * r, tail = 1.0 / 132 - z * (691.0 / 32760 - z * (1.0 / 12 - z * 3617.0 / 8160));
    double series = z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * (1.0 / 240 - z * tail))));
    double value = log_f64(y) - 0.5 * r - series - steps - (x < 0 ? 3.141592653589793 * cosine / sine : 0);
    return choose((x < 0) & (x == round(x)), __builtin_nanf(""), (T)value);
}

/* The f64 functions on the host, with no branch or call, so that a loop of them vectorises. T is double.
 *
 * Each polynomial interpolates, at Chebyshev points, what its comment names. A `low` is what rounding left out
 * of the number before it.
 */

/* Adding this constant leaves the nearest integer in a double's low bits, plus twice the exponent's bias. */
T shifter(void) { return 0x1.8p52 + 2046; }

T power_of_two(uint64_t biased) { return of_raw((SIGNED)(biased << 52)); }

/* x * 2^n, where `shifted` is n + shifter(). In two steps, so that it overflows and underflows as it should. */
T scaled(T x, T shifted) {
    uint64_t both = raw(shifted), half = both >> 1;
    return x * power_of_two(half) * power_of_two(both - half);
}

/* (e^r - 1 - r) / r^2 for |r| < 0.3467. */
T exp_series(T r) {
    T q = fma(fma(2.0914707069612355e-09, r, 2.510524515390137e-08), r, 2.7557273594799413e-07);
    q = fma(fma(fma(q, r, 2.755725533255441e-06), r, 2.480158732558584e-05), r, 0.00019841269874873975);
    q = fma(fma(fma(q, r, 0.0013888888888883737), r, 0.00833333333332612), r, 0.04166666666666667);
    q = fma(fma(q, r, 0.1666666666666667), r, 0.5);
    return q;
}

/* factor * e^(high + low), for a sum within 1400 of zero. A result that is a double comes out exact. */
T times_exp(T factor, T high, T low) {
    T shifted = fma(high, 1.4426950408889634, shifter()), n = shifted - shifter();
    T r_high = fma(n, -0x1.62e42fefa4p-1, high), r_low = fma(n, 1.7239444525614835e-13, low), r = r_high + r_low;
    T head = 1 + r, tail = fma(r * r, exp_series(r), fma(r_high - r + r_low, head, 1 - head + r));
    return scaled(fma(factor, head, factor * tail), shifted);
}

/* Returns `usual`, or else 0 or inf if e^x is far out of range. */
T or_extreme(T x, T usual) {
    return of_raw((raw(usual) & -(SIGNED)!(abs(x) > 750)) | (x > 750 ? raw(__builtin_inf()) : 0));
}

/* e^x / 2^n - 1, where `shifted` is n + shifter(). */
T reduced_expm1(T x, T shifted) {
    T n = shifted - shifter(), r = fma(n, -2.3190468138462996e-17, fma(n, -0.6931471805599453, x));
    return fma(exp_series(r), r * r, r);
}

T exp(T x) {
    T shifted = fma(x, 1.4426950408889634, shifter());
    return or_extreme(x, scaled(1 + reduced_expm1(x, shifted), shifted));
}

T exp2(T x) {
    T high = x * 0.6931471805599453;
    return or_extreme(high, times_exp(1, high, fma(x, 2.3190468138462996e-17, fma(x, 0.6931471805599453, -high))));
}

/* e^x - 1 for -40 < x <= 709. */
T middling_expm1(T x) {
    T shifted = fma(x, 1.4426950408889634, shifter()), power = power_of_two(raw(shifted) - 1023);
    return fma(reduced_expm1(x, shifted), power, power - 1);
}

T expm1(T x) { return x > 700 ? exp(x) : x < -38 ? -1 : copysign(middling_expm1(x), x); }

/* A positive finite x is fraction(x) * 2^exponent(x), with the fraction between sqrt(1/2) and sqrt(2). */
uint64_t centred_bits(T x) { return raw(x < 0x1p-1022 ? x * 0x1p52 : x) + 0x00095F619980C433u; }

T exponent(T x) {
    return of_raw(raw(0x1p52) | centred_bits(x) >> 52) - (x < 0x1p-1022 ? 0x1p52 + 1075 : 0x1p52 + 1023);
}

T fraction(T x) { return of_raw((centred_bits(x) & 0xFFFFFFFFFFFFF) + 0x3FE6A09E667F3BCD); }

/* (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, where z is s^2 and |s| < 0.1716. */
T log_series(T z) {
    T q = fma(fma(0.11724327060846747, z, 0.11706126464563398), z, 0.1333480879881234);
    q = fma(fma(fma(q, z, 0.1538459488700718), z, 0.18181818336099848), z, 0.22222222221652765);
    q = fma(fma(q, z, 0.2857142857142937), z, 0.4);
    return q;
}

/* log(1 + f), for a fraction 1 + f. It is 2 atanh(s), and 2 s is f - s f. */
T small_log1p(T f) {
    T s = f / (2 + f), z = s * s, half_square = 0.5 * f * f;
    return f - fma(-s, fma(fma(log_series(z), z, 2.0 / 3), z, half_square), half_square);
}

T log(T x) {
    T rest = fma(exponent(x), 2.3190468138462996e-17, small_log1p(fraction(x) - 1));
    return or_edge(x, fma(exponent(x), 0.6931471805599453, rest));
}

T log2(T x) { return or_edge(x, fma(small_log1p(fraction(x) - 1), 1.4426950408889634, exponent(x))); }

/* The logarithm of a positive finite x, to about 63 bits. */
T long_log(T x, T *low) {
    T m = fraction(x), sum = m + 1, inverse = 1 / sum, s = (m - 1) * inverse;
    T s_low = fma(-s, m - (sum - 1), fma(-s, sum, m - 1)) * inverse;
    T z = s * s, cube = z * s, cube_low = fma(fma(s, s, -z), s, fma(z, s, -cube));
    T third = cube * 0.6666666666666666;
    T rest = fma(cube_low, 0.6666666666666666, fma(cube, 3.700743415417188e-17, fma(cube, 0.6666666666666666, -third)));
    T series = 2 * s + third, doublings = exponent(x) * 0x1.62e42fefa4p-1, high = doublings + series;
    rest += fma(2 * s_low, fma(z, z, z) + 1, (2 * s - series + third) + (doublings - high + series));
    rest = fma(cube * z, log_series(z), fma(exponent(x), -1.7239444525614835e-13, rest));
    *low = high - (high + rest) + rest;
    return high + rest;
}

/* Closely enough that a power of ten gives a whole number. */
T log10(T x) {
    T low, high = long_log(x, &low);
    return or_edge(x, fma(high, 0.4342944819032518, fma(high, 1.098319650216765e-17, low * 0.4342944819032518)));
}

T pow(T a, T b) {
    T low, logarithm = or_edge(abs(a), long_log(abs(a), &low)), high = b * logarithm;
    return signed_power(a, b, or_extreme(high, times_exp(1, high, fma(b, low, fma(b, logarithm, -high)))));
}

/* Adds two numbers, and adds what rounding lost to `low`. */
T long_add(T a, T b, T *low) {
    T sum = a + b, from_b = sum - a;
    *low += (a - (sum - from_b)) + (b - from_b);
    return sum;
}

T modulo_four(T x) { return fma(round(0.25 * x), -4, x); }

/* Returns |x| less the nearest multiple of pi / 2, and sets the low bits of `quarters` to that multiple.
 *
 * This is Payne and Hanek's reduction. Row i of the table is 2^(32 i) * 2 / pi modulo 2^54, as a sum of four
 * doubles. The digits above that would add only whole turns.
 */
T past_quarter_turns(T x, T *low, SIGNED *quarters) {
    static const T digits[32 * 4] = {
        0.0, 0x1.45f306dc9c883p-1, -0x1.6b01ec5417056p-55, -0x1.6447e493ad4cep-109,
        2734261102.0, 0x1.391054a7f09d6p-2, -0x1.70565911f924fp-59, 0x1.2b32788720840p-113,
        16188583455233322.0, -0x1.ec54170565912p-7, 0x1.b6c52b3278872p-65, 0x1.07f9458eaf7afp-122,
        1149169975121874.0, -0x1.596447e493ad5p-5, 0x1.93c439041fe51p-60, 0x1.8eaf7aef1586ep-114,
        11074083365379520.0, 0x1.b6c52b3278872p-1, 0x1.07f9458eaf7afp-58, -0x1.d4f246dc8e2dfp-115,
        14880519173084570.0, -0x1.8778df7c035d4p-1, 0x1.d5ef5de2b0db9p-55, 0x1.1b8e909374b80p-110,
        9734634581758018.0, -0x1.ae9c5421443aap-8, 0x1.b7246e3a424ddp-64, 0x1.700324977504fp-119,
        1003038044152748.0, -0x1.0a21d4f246dc9p-3, 0x1.d2126e9700325p-59, -0x1.a22bec5cdbc60p-113,
        4894664431486306.0, -0x1.236e4716f6c8bp-2, -0x1.1ff9b6d115f63p-56, 0x1.921cfe1deb1cbp-112,
        16824047101046330.0, 0x1.09374b801924cp-2, -0x1.15f62e6de301ep-56, -0x1.0a71a76b2c609p-111,
        10254295661138656.0, 0x1.924bba8274648p-6, 0x1.cfe1deb1cb12ap-60, -0x1.63045df7282b4p-114,
        3891034317205226.0, 0x1.3a32439fc3bd6p-5, 0x1.cb129a73ee882p-60, 0x1.afa975da24275p-115,
        2584857512350236.0, 0x1.fc3bd63962535p-1, -0x1.822efb9415a29p-57, 0x1.a24274ce38136p-111,
        4945727824194332.0, 0x1.62534e7dd1047p-1, -0x1.0568a25dbd8b3p-55, -0x1.c7eca5d040df6p-111,
        8421282788517694.0, 0x1.d1046bea5d769p-1, -0x1.bd8b31c7eca5dp-55, -0x1.037d8cdc538d0p-113,
        11724362675795446.0, -0x1.a28976f62cc72p-1, 0x1.35a2fbf209cc9p-59, -0x1.4e33e566305b2p-115,
        622277120705668.0, 0x1.d338e04d68bf0p-1, -0x1.bec66e29c67cbp-56, 0x1.9cfa4e422fc5ep-111,
        16682361271644198.0, 0x1.68befc827323bp-1, -0x1.c67cacc60b638p-56, 0x1.17e2ef7e4a0ecp-110,
        8004610885123650.0, -0x1.8cdc538cf9599p-1, 0x1.f49c845f8bbe0p-56, -0x1.b5f13801da001p-110,
        8864542881863226.0, -0x1.f2b3182d8dee8p-2, -0x1.d1081b5f13802p-58, 0x1.2fffbc0b301fep-113,
        5020617108830708.0, 0x1.3908bf177bf25p-1, 0x1.d8ffc4bffef03p-59, -0x1.9fc04343b9d29p-114,
        5411747318226828.0, -0x1.081b5f13801dap-2, -0x1.0fd33f8086877p-67, -0x1.d297d64b824b2p-122,
        1230953699158076.0, -0x1.c00ed00043f4dp-1, 0x1.fde5e2316b415p-61, -0x1.2e092c98130d8p-116,
        16088308077074432.0, -0x1.0fd33f8086877p-3, -0x1.d297d64b824b2p-58, -0x1.8130d834f648bp-112,
        15929723893159952.0, -0x1.0d0ee74a5f593p-4, 0x1.f6d367ecf27cbp-60, 0x1.36e9e8c7ecd3dp-117,
        1574569088323980.0, -0x1.4beb25c125930p-1, -0x1.30d834f648b0cp-56, 0x1.8fd9a797fa8b6p-110,
        13248614114159904.0, -0x1.25930261b069fp-1, 0x1.b74f463f669e6p-56, -0x1.5d28ad8453814p-116,
        2934731510808272.0, -0x1.b069ec9161738p-1, -0x1.32c3402ba515bp-57, -0x1.14e050683a131p-114,
        15339076933323192.0, -0x1.61738132c3403p-1, 0x1.16ba93dd63f5fp-55, 0x1.7c5ecf41ce7dep-110,
        3106907657486182.0, 0x1.3cbfd45aea4f7p-1, 0x1.63f5f2f8bd9e8p-55, 0x1.ce7de294a4baap-110,
        1758559836564014.0, -0x1.15b08a7028342p-1, 0x1.7b3d0739f78a5p-56, 0x1.497535fdafd89p-111,
        8983205237996232.0, -0x1.41a0e84c2f8c6p-4, -0x1.0eb5ada2b2809p-61, -0x1.0277039517bd5p-115,
    };
    SIGNED row = minimum_i64(maximum_i64((raw(abs(x)) >> 52) - 1023, 0) >> 5, 31);
    T a = abs(x) * power_of_two(1023 - 32 * row);
    T d0 = digits[4 * row], d1 = digits[4 * row + 1], d2 = digits[4 * row + 2], d3 = digits[4 * row + 3];
    T p0 = a * d0, p1 = a * d1, p2 = a * d2, lost = fma(a, d3, fma(a, d2, -p2));
    T coarse = modulo_four(p0) + modulo_four(fma(a, d0, -p0)), fine = p1 - round(p1), whole = round(coarse + fine);
    T turns = long_add(long_add(long_add(coarse - whole, fine, &lost), fma(a, d1, -p1), &lost), p2, &lost);
    T rounded = turns + lost, angle = rounded * 1.5707963267948966;
    *quarters = raw(whole + round(p1) + 0x1.8p52);
    *low = fma(rounded, 6.123233995736766e-17, fma(rounded, 1.5707963267948966, -angle));
    *low = fma(turns - rounded + lost, 1.5707963267948966, *low);
    return angle;
}

/* The sine and the cosine of r + low, for |r| <= pi / 4. The fits are of what follows the leading terms. */
T small_sin(T r, T low) {
    T z = r * r;
    T q = fma(fma(-7.586636882825159e-13, z, 1.6058530596645953e-10), z, -2.50521062259944e-08);
    q = fma(fma(fma(q, z, 2.755731921932058e-06), z, -0.0001984126984126504), z, 0.008333333333333331);
    q = fma(q, z, -0.16666666666666666);
    return r + fma(q * z, r, fma(-0.5 * z, low, low));
}

T small_cos(T r, T low) {
    T z = r * r;
    T q = fma(fma(-1.138254464534925e-11, z, 2.087614504941318e-09), z, -2.755731726587808e-07);
    q = fma(fma(fma(q, z, 2.48015872987544e-05), z, -0.0013888888888887389), z, 0.041666666666666664);
    return 1 + fma(-0.5, z, fma(q * z, z, -r * low));
}

/* The sine of |x| plus some quarter turns. */
T turned_sin(T x, SIGNED more) {
    SIGNED quarters;
    T low, r = past_quarter_turns(x, &low, &quarters), sine = small_sin(r, low), cosine = small_cos(r, low);
    quarters += more;
    return of_raw(raw(quarters & 1 ? cosine : sine) ^ (SIGNED)((uint64_t)(quarters & 2) << 62));
}

T sin(T x) { return choose(abs(x) < 0x1p-27, x, turned_sin(x, 0) * copysign(1, x)); }

T cos(T x) { return turned_sin(x, 1); }

/* (atan(t) / t - 1) / z, where z is t^2 and |t| <= tan(pi / 8). */
T atan_series(T z) {
    T q = fma(fma(-0.019162068915902577, z, 0.03921955253255129), z, -0.05085030492810941);
    q = fma(fma(fma(q, z, 0.058580687568615106), z, -0.06664502215671447), z, 0.07692182535116648);
    q = fma(fma(fma(q, z, -0.09090904549884611), z, 0.11111111014561013), z, -0.14285714284657894);
    q = fma(fma(q, z, 0.1999999999999548), z, -0.3333333333333333);
    return q;
}

/* (asin(s) / s - 1) / z, where z is s^2 and |s| <= 1 / 2. */
T asin_series(T z) {
    T q = fma(fma(0.028757851367421566, z, -0.014851887071247204), z, 0.01740087944269402);
    q = fma(fma(fma(q, z, 0.005457506718640358), z, 0.01032281435018578), z, 0.011479177415184906);
    q = fma(fma(fma(q, z, 0.013971212973552933), z, 0.017352392720869973), z, 0.02237217294214989);
    q = fma(fma(fma(q, z, 0.030381944138531247), z, 0.04464285714635543), z, 0.07499999999998433);
    q = fma(q, z, 0.16666666666666669);
    return q;
}

/* (1 + 2 a) erfcx(a) - 1, where t is (a - 3) / (a + 3) and a >= 0. */
T erfcx_series(T t) {
    T q = fma(fma(-2.5208846559132343e-11, t, 8.373239801913565e-10), t, 1.1435382719942424e-09);
    q = fma(fma(fma(q, t, -8.205287217548862e-09), t, -1.3744637271614611e-08), t, 4.1031674722876435e-08);
    q = fma(fma(fma(q, t, 1.0252159854733823e-07), t, -1.4042772727671948e-07), t, -6.172971639709339e-07);
    q = fma(fma(fma(q, t, 3.5571413343395913e-07), t, 3.4728430145951554e-06), t, -7.307985940695724e-07);
    q = fma(fma(fma(q, t, -2.010075903780886e-05), t, 4.949184182276066e-06), t, 0.00012509940933306624);
    q = fma(fma(fma(q, t, -0.00010515971612176149), t, -0.0007798322831260387), t, 0.0018886903443894542);
    q = fma(fma(fma(q, t, 0.0025293918173706497), t, -0.023770514917107986), t, 0.06830802734389313);
    q = fma(fma(fma(q, t, -0.11927366341538978), t, 0.12964515870276316), t, -0.04756229435344912);
    q = fma(fma(q, t, -0.1356211061245812), t, 0.25300805826972966);
    return q;
}

/* Near zero a fit of erf(x) / x - 1. */
T erf(T x) {
    T z = x * x;
    T q = fma(fma(5.957176147748911e-11, z, -1.1372848856791674e-09), z, 1.4659775274047436e-08);
    q = fma(fma(fma(q, z, -1.6350312701054695e-07), z, 1.6461000484121368e-06), z, -1.4925595266831182e-05);
    q = fma(fma(fma(q, z, 0.0001205533111164271), z, -0.000854832698083379), z, 0.0052239776248180145);
    q = fma(fma(fma(q, z, -0.026866170645076792), z, 0.11283791670954879), z, -0.3761263890318375);
    q = fma(q, z, 0.1283791670955126);
    return choose(abs(x) < 1, fma(q, x, x), copysign(1 - erfc(abs(x)), x));
}

/* gelu(-a) is -a erfcx(a / sqrt(2)) e^(-a^2 / 2) / 2, in which no rounding is magnified. */
T gelu(T x) {
    T a = size_up_to(x, 40), half = -0.5 * a, high = half * a;
    T tail = times_exp(-half * positive_erfcx(a * 0.7071067811865476), high, fma(half, a, -high));
    return copysign(relu(x) - tail, x);
}

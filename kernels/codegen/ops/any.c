/* Ops that are the same for every dtype. ../library.py explains T and the other placeholders. */

T copy(T x) { return x; }

T add(T a, T b) { return a + b; }

T sub(T a, T b) { return a - b; }

T mul(T a, T b) { return a * b; }

T neg(T x) { return -x; }

T relu(T x) { return maximum(x, 0); }

T relu6(T x) { return clip(x, 0, 6); }

T clip(T x, T low, T high) { return minimum(maximum(x, low), high); }

T where(truth condition, T a, T b) { return condition ? a : b; }

truth eq(T a, T b) { return a == b; }

truth ne(T a, T b) { return a != b; }

truth lt(T a, T b) { return a < b; }

truth le(T a, T b) { return a <= b; }

truth gt(T a, T b) { return a > b; }

truth ge(T a, T b) { return a >= b; }

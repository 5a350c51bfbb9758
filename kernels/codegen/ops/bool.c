/* Ops on truth values, which are always 0 or 1. */

T add(T a, T b) { return a | b; }

T bitwise_not(T x) { return x ^ 1; }

T logical_not(T x) { return x ^ 1; }

T logical_and(T a, T b) { return a & b; }

T logical_or(T a, T b) { return a | b; }

T logical_xor(T a, T b) { return a ^ b; }

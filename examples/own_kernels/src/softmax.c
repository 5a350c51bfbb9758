#include <math.h>
#include <stdint.h>

/* Softmax along the last axis, with the maximum subtracted so that exp cannot overflow. */
void softmax(const float *x, float *y, int64_t n, int64_t d) {
    for (int64_t row = 0; row < n; row++, x += d, y += d) {
        float peak = -INFINITY, total = 0;
        for (int64_t i = 0; i < d; i++) {
            peak = fmaxf(peak, x[i]);
        }
        for (int64_t i = 0; i < d; i++) {
            y[i] = expf(x[i] - peak);
            total += y[i];
        }
        for (int64_t i = 0; i < d; i++) {
            y[i] /= total;
        }
    }
}

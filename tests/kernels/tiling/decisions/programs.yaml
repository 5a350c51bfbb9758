# The programs whose compilation is on record. Each is tiled at every entry of `sizes`, in the order of its
# size names. `;` ends a line.
add:
  graph: "a: f32[n]; b: f32[n]; y = a + b; return y"
  sizes: [[0], [1], [63], [4097], [16384], [70000], [1000003], [40000000]]
gelu:
  graph: "a: f16[n]; b: f16[n]; y = gelu(a + b) / b; return y"
  sizes: [[100], [3000], [9000], [300001], [5000000]]
bias:
  graph: "x: f32[n, m]; b: f32[m]; y = relu(x + b); return y"
  sizes: [[1, 1], [3, 100000], [100000, 3], [900, 333], [2048, 1024], [7, 64], [17, 40000]]
outer_sum:
  graph: "a: i16[n, 1]; b: i16[m]; y = a + b; return y"
  sizes: [[5, 9], [1000, 1000], [50000, 7]]
expand:
  graph: "a: u8[n, 1, m]; y = broadcast(a, [n, 9, m]); return y"
  sizes: [[40, 5], [300, 700]]
long_chain:
  graph: >-
    a: f32[n]; b: f32[n]; c: f32[n]; t = tanh(a * b + c) * a; u = exp(-abs(t - b)) + t * c;
    v = maximum(u * u - t, a) / (1.0 + u); w = sqrt(abs(v)) * u + v * b - c; return w, u
  sizes: [[500], [200000], [3000000]]
adam:
  graph: >-
    w: f32[n]; g: f32[n]; m: f32[n]; v: f32[n]; m1 = 0.9 * m + 0.1 * g; v1 = 0.999 * v + 0.001 * g * g;
    w1 = w - 0.001 * m1 / (sqrt(v1) + 1e-8); return w1, m1, v1
  sizes: [[1000], [1000000]]
mixed_widths:
  graph: >-
    a: i8[n, m]; b: f64[n, m]; c: bf16[n, 1]; k = cast(a, f64) > b; d = cast(c * c + c, f64);
    y = cast(where(k, b * d, d), f16); return y, k
  sizes: [[10, 10], [700, 900]]
batch_norm:
  graph: >-
    x: f32[n, c, p]; m: f32[c, 1]; v: f32[c, 1]; s: f32[c, 1]; b: f32[c, 1];
    y = relu((x - m) * (s * rsqrt(v + 1e-5)) + b); return y
  sizes: [[8, 64, 3136], [1, 3, 50176], [32, 512, 49]]
swiglu:
  graph: "x: bf16[n, 2048]; a = x[:, :1024]; y = a * sigmoid(a) * x[:, 1024:]; return y"
  sizes: [[1], [1024]]
rotary:
  graph: >-
    x: f32[n, 64]; c: f32[n, 64]; s: f32[n, 64]; y = x * c + concat([-x[:, 32:], x[:, :32]], axis=-1) * s; return y
  sizes: [[7], [4096]]
transpose:
  graph: "x: i16[n, m]; y = transpose(x); return y"
  sizes: [[3, 5], [300, 500], [2048, 2048], [100000, 3], [3, 100000]]
permute:
  graph: "x: f32[a, b, c, d]; z: f32[a, c, d, b]; y = transpose(x, [0, 2, 3, 1]) + z; return y"
  sizes: [[2, 3, 4, 5], [8, 64, 28, 28]]
seven_axes:
  graph: "x: f32[2, 3, 4, 5, 6, 7, n]; y = transpose(x, [6, 4, 2, 0, 5, 3, 1]); return y"
  sizes: [[2], [40]]
strided:
  graph: "a: f32[n, m]; y = -a; return y"
  strides: {a: ["2 * m + 6", 2]}
  sizes: [[9, 9], [1, 50000], [6000, 20]]
stencil:
  graph: "x: f32[n, m]; p = pad(x, [[1, 1], [0, 0]]); y = p[2:] + p[:n] - 2.0 * x; return y"
  sizes: [[20, 20], [1000, 1000]]
narrow_concat:
  graph: "a: f16[n, 3]; b: f16[n, 5]; c: f16[n, 2]; y = concat([a, -b, c], axis=1); return y"
  sizes: [[4], [100000]]
wide_concat:
  graph: "a: f32[n, 17]; b: f32[n, 16]; c: f32[n, m]; y = concat([a, b, exp(c)], axis=1); return y"
  sizes: [[50, 1], [5000, 300]]
aligned_concat:
  graph: "a: f32[n, 16]; b: f32[n, 16]; y = concat([a, b], axis=1); return y"
  sizes: [[30000]]
stacked:
  graph: "a: f32[n, m]; b: f32[k, m]; y = concat([a, abs(b)], axis=0); return y"
  sizes: [[3, 3, 3], [1000, 200, 17]]
embedding:
  graph: "table: f32[2048, m]; ids: i32[n]; p: f32[n, m]; y = gather(table, ids) * 19.6 + p; return y"
  sizes: [[4, 3000], [384, 2048]]
columns_gathered:
  graph: "x: f32[n, 500]; i: i64[m]; y = exp(gather(x, i, axis=1)) + 1.0; return y"
  sizes: [[200, 300]]
total:
  graph: "x: f32[n]; y = sum(x); return y"
  sizes: [[0], [15], [20000], [500000], [30000000]]
row_sums:
  graph: "x: f32[n, m]; b: f32[m]; y = sum(x + b, axis=1); return y"
  sizes: [[1, 1000000], [2, 300000], [5, 90000], [20, 50000], [4096, 256], [100000, 4]]
column_sums:
  graph: "x: f16[n, m]; y = max(x, axis=0); return y"
  sizes: [[100000, 4], [4096, 256], [1000, 9000], [8, 300000]]
short_sums:
  graph: "x: f32[n, 15]; z: f32[n, 16]; y = sum(x, axis=1); w = sum(z, axis=1); return y, w"
  sizes: [[10], [50000]]
middle_sum:
  graph: "x: i32[a, b, c]; y = sum(x, axis=1); return y"
  sizes: [[2, 40000, 3], [64, 64, 64]]
argmax:
  graph: "x: f32[n, m]; y = argmax(x, axis=1); return y"
  sizes: [[1, 200000], [3000, 100]]
softmax:
  graph: "x: f32[n, m]; y = softmax(x); return y"
  sizes: [[1, 1000000], [4, 7], [200, 500], [32, 16000], [300, 10000], [4096, 256], [16, 200000], [100000, 8]]
column_softmax:
  graph: "x: f32[n, m]; y = softmax(x, axis=0); return y"
  sizes: [[64, 4096], [20000, 16]]
masked_softmax:
  graph: "x: f32[b, n, n]; keep: bool[b, 1, n]; y = softmax(where(keep, x * 0.125, -1e4)); return y"
  sizes: [[16, 256]]
layer_norm:
  graph: >-
    x: f16[n, m]; r: f16[n, m]; s: f16[m]; b: f16[m]; t = x + r; y = layer_norm(t, s, b); return t, y
  sizes: [[1, 768], [2048, 768], [64, 30000]]
rms_norm:
  graph: "x: f32[n, m]; g: f32[m]; y = x * rsqrt(mean(x * x, axis=1, keepdims=True) + 1e-6) * g; return y"
  sizes: [[1024, 1024]]
moments:
  graph: "x: f32[n, m]; u = mean(x, axis=0); v = mean(x * x, axis=0) - u * u; return u, v"
  sizes: [[8192, 64]]
stored_and_summed:
  graph: "x: f32[n]; y = exp(x); s = sum(y); return y, s"
  sizes: [[100], [300000]]
matmul:
  graph: "a: f32[n, k]; b: f32[k, m]; y = a @ b; return y"
  sizes:
    - [1, 1, 1]
    - [1, 4096, 4096]
    - [150, 300, 170]
    - [512, 512, 512]
    - [4096, 64, 16]
    - [16, 50000, 16]
    - [3000, 700, 100]
    - [128, 384, 1536]
batched_matmul:
  graph: "q: f16[b, n, 64]; k: f16[b, n, 64]; y = matmul(q, transpose(k, [0, 2, 1]), dtype=f32) * 0.125; return y"
  sizes: [[1, 500], [3, 77], [12, 128], [400, 9]]
matrix_vector:
  graph: "a: i8[n, k]; b: i8[k]; y = matmul(a, b, dtype=i32); return y"
  sizes: [[3000, 2000]]
convolution:
  graph: >-
    x: f16[n, 32, h, h]; w: f16[48, 32, 3, 3]; b: f16[48, 1, 1]; y = relu(conv2d(x, w, padding=1) + b); return y
  sizes: [[1, 7], [1, 56], [8, 28]]
pool:
  graph: "x: f32[1, c, h, h]; y = max_pool2d(x, 3, stride=2, padding=1); return y"
  sizes: [[3, 500], [64, 112]]

# Fixed sizes, at which `auto` weighs its kernels against `classic`'s.
attention_scores:
  graph: "q: f16[12, 128, 64]; k: f16[12, 128, 64]; y = softmax(matmul(q, transpose(k, [0, 2, 1]), dtype=f32)); return y"
mlp:
  graph: >-
    x: f16[256, 256]; w1: f16[256, 1024]; b1: f16[1024]; w2: f16[1024, 256]; b2: f16[256];
    y = relu(x @ w1 + b1) @ w2 + b2 + x; return y
projection_and_norm:
  graph: "x: f32[128, 384]; w: f32[384, 384]; s: f32[384]; y = layer_norm(x @ w + s + x, s, s); return y"
small_projection_and_norm:
  graph: "x: f32[4096, 64]; w: f32[64, 64]; s: f32[64]; y = layer_norm(x @ w + s, s, s); return y"
distances:
  graph: >-
    a: f32[256, 64]; b: f32[256, 64];
    y = sum(a * a, axis=1, keepdims=True) + sum(b * b, axis=1) - 2.0 * (a @ transpose(b)); return y
normalised:
  graph: "x: f32[512, 1024]; y = x / sqrt(sum(x * x)); return y"
bias_gradient:
  graph: "g: f32[1024, 512]; x: f32[1024, 512]; d = where(x > 0, g, 0.0); b = sum(d, axis=0); return d, b"
conv_and_mean:
  graph: >-
    x: f32[1, 8, 8, 8]; w: f32[16, 8, 3, 3]; b: f32[16, 1, 1];
    y = mean(relu(conv2d(x, w, padding=1) + b), axis=[2, 3]); return y

# Named sizes, at which the rules alone decide what may join a product.
product_and_row_sums:
  graph: "x: f32[n, 64]; w: f32[64, 192]; y = sum(x @ w, axis=1); return y"
  sizes: [[5000]]
large_product_and_row_sums:
  graph: "x: f32[n, 64]; w: f32[64, 193]; y = sum(x @ w, axis=1); return y"
  sizes: [[5000]]
product_and_column_sums:
  graph: "x: f32[n, 16]; w: f32[16, 16]; y = sum(x @ w, axis=0); return y"
  sizes: [[5000]]
product_broadcast:
  graph: "x: f32[8, k]; w: f32[k, 8]; z: f32[64, 8, 8]; y = z + x @ w; return y"
  sizes: [[300]]
product_padded:
  graph: "x: f32[8, k]; w: f32[k, 8]; y = pad(x @ w, [[1, 1], [0, 0]]); return y"
  sizes: [[300]]
cheap_prologue:
  graph: "x: f32[n, 64]; w: f32[64, 64]; y = relu(x) @ w; return y"
  sizes: [[1000]]
dear_prologues:
  graph: "x: f32[n, 64]; v: f32[64, 64]; w: f32[64, 64]; y = exp(x) @ (v + w); return y"
  sizes: [[1000]]
narrowing_prologue:
  graph: "x: f32[n, 64]; w: f16[64, 64]; y = cast(x, f16) @ w; return y"
  sizes: [[1000]]
crossed_sums:
  graph: "x: f32[n, m]; y = sum(x, axis=0) + sum(x, axis=1, keepdims=True); return y"
  sizes: [[300, 400]]

# Choices that few programs meet.
deep_product:
  graph: "a: f64[n, k]; b: f64[k, m]; y = a @ b; return y"
  sizes: [[600, 256, 128], [600, 257, 129], [47, 5000, 300], [513, 200, 2000], [3, 9000, 1000]]
product_then_softmax:
  graph: "a: f32[n, 32]; b: f32[32, 100]; y = softmax(a @ b); return y"
  sizes: [[2], [3000]]
many_live_values:
  graph: >-
    x: f64[n, m]; a = x - max(x, axis=1, keepdims=True); b = a * x; c = b + a; d = c * b;
    y = (a + b + c + d) / sum(d, axis=1, keepdims=True); z = sum(y * a * b, axis=1); return y, z
  sizes: [[9, 1000], [40, 5555], [3, 77777]]
summed_beside_another_store:
  graph: "x: f32[n, m]; z: f32[n, m]; c: f32; s = sum(x * c, axis=1); y = z * c; return s, y"
  sizes: [[2, 100000]]
tall_column:
  graph: "x: f32[n, 2]; y = x[:, 0]; return y"
  sizes: [[3000000]]

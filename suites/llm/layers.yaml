# The kernels of a transformer's layers. To test one of yours, copy its case and add an `implementation`.
suite: st:llm
kind: kernel
defaults:
  variants: [base, v35, host]
cases:
  fused_add_rms_norm:
    graph: |
      x: bf16[tokens, d]
      residual: bf16[tokens, d]
      weight: bf16[d]
      total = x + residual
      y = rms_norm(total, weight)
      return y, total
    sizes: [{tokens: 1, d: 4096}, {tokens: 37, d: 200}]
    expect: {kernels: 1}

  rope:
    graph: |
      q: f16[tokens, heads, 2 * half]
      positions: i32[tokens]
      cos: f32[length, half]
      sin: f32[length, half]
      y = rope(q, gather(cos, positions)[:, None], gather(sin, positions)[:, None])
      return y
    sizes: [{tokens: 9, heads: 4, half: 32, length: 50}, {tokens: 1, heads: 3, half: 5, length: 2}]

  rope_interleaved:
    graph: |
      q: f32[heads, tokens, d]
      cos: f32[tokens, half]
      sin: f32[tokens, half]
      y = rope(q, cos, sin, interleaved=True)
      return y
    sizes: [{heads: 2, tokens: 7, d: 16, half: 8}]

  swiglu:
    graph: |
      x: bf16[tokens, 2 * d]
      y = silu(x[:, :d]) * x[:, d:]
      return y
    sizes: [{tokens: 5, d: 1376}, {tokens: 33, d: 7}]
    expect: {kernels: 1}

  grouped_causal_attention:
    graph: |
      q: f16[batch, heads, queries, d]
      k: f16[batch, groups, keys, d]
      v: f16[batch, groups, keys, d]
      y = attention(q, k, v, causal=True)
      return y
    sizes:
      - {batch: 2, heads: 4, groups: 2, queries: 19, keys: 19, d: 16}
      - {batch: 1, heads: 6, groups: 1, queries: 3, keys: 70, d: 8}

  # One new token for each sequence, whose keys and values lie in pages of 16.
  paged_attention:
    graph: |
      q: f16[batch, heads, d]
      key_pages: f16[pages, 16, groups, d]
      value_pages: f16[pages, 16, groups, d]
      table: i32[batch, most]
      lengths: i32[batch]

      def sequences(pool):
          tokens = reshape(gather(pool, table), [batch, most * 16, groups, d])
          return transpose(tokens, [0, 2, 1, 3])

      visible = arange(most * 16) < cast(lengths, i64)[:, None, None, None]
      y = attention(q[:, :, None], sequences(key_pages), sequences(value_pages), mask=visible)[:, :, 0]
      return y
    sizes: [{batch: 3, heads: 4, groups: 2, d: 16, pages: 11, most: 3}]

  kv_cache_update:
    graph: |
      cache: bf16[slots, groups, d]
      slot: i64[tokens]
      keys: bf16[tokens, groups, d]
      updated = scatter(cache, slot, keys)
      return updated
    data: {slot: {uniform: [0, slots - 1], unique: true}}
    sizes: [{slots: 64, groups: 2, d: 32, tokens: 5}]
    expect: {kernels: 1}

  moe_routing:
    graph: |
      logits: f32[tokens, experts]
      chances, chosen = top_k(softmax(logits), 2)
      weights = chances / sum(chances, axis=-1, keepdims=True)
      # Each expert's tokens lie together, from its offset on.
      order = argsort(reshape(chosen, [-1]))
      counts = scatter(broadcast(0, [experts]), chosen, 1, combine="add")
      offsets = cumsum(counts) - counts
      return weights, chosen, order, offsets
    sizes: [{tokens: 40, experts: 8}, {tokens: 3, experts: 64}]

  cross_entropy:
    graph: |
      logits: bf16[tokens, vocabulary]
      labels: i64[tokens]
      wide = cast(logits, f32)
      peak = max(wide, axis=-1, keepdims=True)
      log_total = log(sum(exp(wide - peak), axis=-1)) + peak[:, 0]
      loss = log_total - take_along_axis(wide, labels[:, None])[:, 0]
      return loss
    sizes: [{tokens: 12, vocabulary: 1000}, {tokens: 2, vocabulary: 32000}]

  top_p_mask:
    graph: |
      chances: f32[rows, vocabulary]
      sorted, order = top_k(chances, vocabulary)
      before = cumsum(sorted, axis=-1) - sorted
      kept = where(before < 0.9 * sum(chances, axis=-1, keepdims=True), sorted, 0)
      return kept, order
    data: {chances: {uniform: [0, 1]}}
    sizes: [{rows: 2, vocabulary: 500}]

// The second stage: holds a generated kernel to the reference.
#include <gtest/gtest.h>

#include "fuse/chain.hpp"

extern const char* chain_name;
void kernel(const float* a, const float* b, float* y, int n);

TEST(Kernel, MatchesTheReference) {
  const std::vector<float> a = {-3, -0.5, 0, 1, 2.5, 4, -7}, b = {1, -2, 0, -6, 2, 5, -1};
  std::vector<float> y(a.size(), 99);
  kernel(a.data(), b.data(), y.data(), y.size());
  const auto chain = fuse::parse(chain_name);
  for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(y[i], fuse::evaluate(chain, a[i], b[i])) << "at " << i;
}

#include "fuse/emit.hpp"

#include <gtest/gtest.h>

TEST(Emit, WritesAStatementForEachStep) {
  EXPECT_EQ(fuse::emit_body(fuse::parse("mul_neg"), "k"),
            "    float t = a[k], u = b[k];\n    t = t * u;\n    t = -t;\n    y[k] = t;\n");
}

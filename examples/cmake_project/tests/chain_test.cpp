#include "fuse/chain.hpp"

#include <gtest/gtest.h>

TEST(Parse, ReadsTheStepsInOrder) {
  const auto chain = fuse::parse("sub_neg_relu");
  EXPECT_EQ(chain.binary, "sub");
  EXPECT_EQ(chain.unaries, (std::vector<std::string>{"neg", "relu"}));
}

TEST(Parse, RefusesWhatIsNoOp) {
  EXPECT_THROW(fuse::parse("abs_add"), std::invalid_argument);
  EXPECT_THROW(fuse::parse("add_cube"), std::invalid_argument);
}

TEST(Evaluate, AppliesEachStep) {
  EXPECT_EQ(fuse::evaluate(fuse::parse("sub_abs_square"), 1, 4), 9);
}

// The first stage: writes the source that the second is built from.
#include <gtest/gtest.h>

#include <fstream>

#include "fuse/chain.hpp"

extern const char* chain_name;
extern const char* kernel_path;
extern std::string (*emitter)(const fuse::Chain&);

TEST(Codegen, WritesTheKernel) {
  std::ofstream file(kernel_path);
  file << emitter(fuse::parse(chain_name)) << "const char* chain_name = \"" << chain_name << "\";\n";
  file.close();
  EXPECT_TRUE(file.good()) << kernel_path;
}

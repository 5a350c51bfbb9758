// A chain of elementwise ops, named by its steps: add_abs is abs(a + b).
#pragma once

#include <string>
#include <vector>

namespace fuse {

struct Chain {
  std::string binary;
  std::vector<std::string> unaries;
};

// Throws std::invalid_argument for a step that is no op.
Chain parse(const std::string& name);

float evaluate(const Chain& chain, float a, float b);

}  // namespace fuse

// Writes a chain as the source of `void kernel(const float* a, const float* b, float* y, int n)`.
#pragma once

#include "fuse/chain.hpp"

namespace fuse {

// The statements that leave y[index].
std::string emit_body(const Chain& chain, const std::string& index);

// A whole source file around some loops.
std::string emit_file(const std::string& loops);

std::string emit(const Chain& chain);

// Four elements a pass. It is only there if src/v35 is.
std::string emit_v35(const Chain& chain);

}  // namespace fuse

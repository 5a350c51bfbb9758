#include "fuse/emit.hpp"

std::string fuse::emit_v35(const Chain& chain) {
  const std::string loops = "  for (int i = 0; i < n; i += 4) for (int j = 0; j < 4 && i + j < n; ++j) {\n";
  return emit_file(loops + emit_body(chain, "i + j") + "  }\n");
}

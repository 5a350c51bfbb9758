#include "fuse/emit.hpp"

#include <map>

namespace fuse {
namespace {

const std::map<std::string, std::string> expressions = {
    {"add", "t + u"},
    {"sub", "t - u"},
    {"mul", "t * u"},
    {"max", "t > u ? t : u"},
    {"min", "t < u ? t : u"},
    {"abs", "t < 0 ? -t : t"},
    {"neg", "-t"},
    {"relu", "t < 0 ? 0 : t"},
    {"square", "t * t"},
};

}  // namespace

std::string emit_body(const Chain& chain, const std::string& index) {
  std::string text = "    float t = a[" + index + "], u = b[" + index + "];\n";
  text += "    t = " + expressions.at(chain.binary) + ";\n";
  for (const auto& step : chain.unaries) text += "    t = " + expressions.at(step) + ";\n";
  return text + "    y[" + index + "] = t;\n";
}

std::string emit_file(const std::string& loops) {
  const std::string signature = "void kernel(const float* a, const float* b, float* y, int n)";
  return "// For the toolkit in " TOOLKIT "\n" + signature + " {\n" + loops + "}\n";
}

std::string emit(const Chain& chain) {
  return emit_file("  for (int i = 0; i < n; ++i) {\n" + emit_body(chain, "i") + "  }\n");
}

}  // namespace fuse

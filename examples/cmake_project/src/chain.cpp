#include "fuse/chain.hpp"

#include <cmath>
#include <map>
#include <sstream>
#include <stdexcept>

namespace fuse {
namespace {

const std::map<std::string, float (*)(float, float)> binaries = {
    {"add", [](float a, float b) { return a + b; }},
    {"sub", [](float a, float b) { return a - b; }},
    {"mul", [](float a, float b) { return a * b; }},
    {"max", [](float a, float b) { return std::fmax(a, b); }},
    {"min", [](float a, float b) { return std::fmin(a, b); }},
};

const std::map<std::string, float (*)(float)> unaries = {
    {"abs", [](float x) { return std::fabs(x); }},
    {"neg", [](float x) { return -x; }},
    {"relu", [](float x) { return std::fmax(x, 0.0f); }},
    {"square", [](float x) { return x * x; }},
};

}  // namespace

Chain parse(const std::string& name) {
  Chain chain;
  std::istringstream steps(name);
  std::getline(steps, chain.binary, '_');
  if (!binaries.count(chain.binary)) throw std::invalid_argument("no binary op " + chain.binary);
  for (std::string step; std::getline(steps, step, '_');) {
    if (!unaries.count(step)) throw std::invalid_argument("no unary op " + step);
    chain.unaries.push_back(step);
  }
  return chain;
}

float evaluate(const Chain& chain, float a, float b) {
  float value = binaries.at(chain.binary)(a, b);
  for (const auto& step : chain.unaries) value = unaries.at(step)(value);
  return value;
}

}  // namespace fuse

#include "defect.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <sstream>
#include <unistd.h>

#include "gpu.h"

namespace standin {

namespace {

struct Defect {
  std::string effect;
  double factor = 1;
  Traits traits;
  size_t from = 0, to = SIZE_MAX;
};

Defect read_defect() {
  Defect defect;
  std::istringstream text(setting("STANDIN_DEFECT", ""));
  std::getline(text, defect.effect, ':');
  if (const size_t sign = defect.effect.find('='); sign != std::string::npos) {
    defect.factor = std::stod(defect.effect.substr(sign + 1));
    defect.effect.resize(sign);
  }
  for (std::string condition; std::getline(text, condition, ',');) {
    if (condition.rfind("from=", 0) == 0)
      defect.from = std::stoull(condition.substr(5));
    else if (condition.rfind("to=", 0) == 0)
      defect.to = std::stoull(condition.substr(3));
    else
      defect.traits.insert(condition);
  }
  return defect;
}

const Defect &defect() {
  static const Defect read = read_defect();
  return read;
}

} // namespace

bool has_defect() { return !defect().effect.empty(); }

bool defect_needs(const std::string &trait) { return defect().traits.count(trait) != 0; }

bool defect_is(const std::string &effect) { return defect().effect == effect; }

Verdict strike(const Traits &traits, size_t bytes) {
  static const double call_us = std::stod(setting("STANDIN_CALL_US", "0"));
  static std::atomic<unsigned> struck{0};
  const Defect &own = defect();
  const bool strikes = has_defect() && bytes >= own.from && bytes <= own.to &&
                       std::includes(traits.begin(), traits.end(), own.traits.begin(), own.traits.end());
  if (strikes && own.effect == "crash") {
    fputs("Memory access fault by GPU node-1\n", stderr);
    abort();
  }
  if (strikes && own.effect == "hang")
    pause();
  const bool is_slow = strikes && (own.effect == "slow" || (own.effect == "tail" && ++struck % 20 == 0));
  const double usual = call_us > 0 ? call_us * 1000 + static_cast<double>(bytes) : 0;
  return {strikes ? own.effect : "",
          std::chrono::nanoseconds(static_cast<int64_t>(usual * (is_slow ? own.factor : 1)))};
}

} // namespace standin

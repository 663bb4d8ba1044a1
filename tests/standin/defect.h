// A defect of the runtime, as releases have had them. STANDIN_DEFECT is `EFFECT:CONDITION,CONDITION,...`.
//
// An effect is `slow=N`, `tail=N` (one call in twenty), `skip`, `stale` (only a stream's first call has an effect),
// `short`, `overrun`, `wipe`, `early` (ahead of the call before it), `block`, `hang`, `error`, `crash` or `leak`.
// A condition is `from=BYTES`, `to=BYTES`, or a trait that calls.cpp gives to a call, such as `blocking` or `pageable`.
//
// A call is slow only under STANDIN_CALL_US. It then takes that time and a nanosecond for each byte, however long the
// CPU needs for it.
#pragma once

#include <chrono>
#include <set>
#include <string>

namespace standin {

using Traits = std::set<std::string>;

// Whether a defect is set, so that the traits of a call matter.
bool has_defect();
// Whether the defect has this condition.
bool defect_needs(const std::string &trait);
bool defect_is(const std::string &effect);

// What befalls one call.
struct Verdict {
  // Empty if the defect spares it.
  std::string effect;
  std::chrono::nanoseconds lasts{0};
};

// `hang` and `crash` take effect here.
Verdict strike(const Traits &traits, size_t bytes);

} // namespace standin

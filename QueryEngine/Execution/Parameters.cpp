#include "QueryEngine/Execution/Parameters.h"

#include <bit>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

template <typename Kind>
const Kind& valueFor(const ParameterUse& use, std::span<const Scalar> values) {
  const Kind* value = use.index < values.size() ? std::get_if<Kind>(&values[use.index]) : nullptr;
  if (value == nullptr) {
    throw InputError(concat("Parameter $", use.index + 1, " needs a ", use.type.name()));
  }
  return *value;
}

}  // namespace

void setParameters(const Program& program, std::span<const Scalar> values, Frame& frame) {
  for (const ParameterUse& use : program.parameters) {
    const Slot second{use.slot.index + 1};
    if (use.type.isString()) {
      const auto& text = valueFor<std::string>(use, values);
      frame.allocate(use.slot, text.size());
      frame.queue().upload(frame[use.slot], text.data(), text.size());
      frame[second] = text.size();
    } else if (use.type == TypeId::Float) {
      frame[use.slot] = std::bit_cast<uint32_t>(static_cast<float>(valueFor<double>(use, values)));
    } else if (use.type == TypeId::Double) {
      frame[use.slot] = std::bit_cast<uint64_t>(valueFor<double>(use, values));
    } else {
      const Int128 integer = valueFor<Int128>(use, values);
      frame[use.slot] = static_cast<uint64_t>(integer);
      frame[second] = static_cast<uint64_t>(integer >> 64);
    }
  }
}

}  // namespace kiln

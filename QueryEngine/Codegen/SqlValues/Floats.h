#pragma once

#include <string_view>

#include "QueryEngine/Ir/Emitter.h"

namespace kiln {

/// An LLVM intrinsic of one float, such as "llvm.floor".
inline Value floatIntrinsic(std::string_view name, const Value& x) {
  return x.emitter().callIntrinsic(name, x.type(), {x});
}

/// An immediate of the type of `other`.
inline Value floatLike(const Value& other, double number) {
  return other.emitter().floating(other.type(), number);
}

inline Bool isInfinite(const Value& x) {
  return floatIntrinsic("llvm.fabs", x) == floatLike(x, __builtin_inf());
}

/// False for NaN too.
inline Bool isFinite(const Value& x) {
  return floatIntrinsic("llvm.fabs", x) < floatLike(x, __builtin_inf());
}

}  // namespace kiln

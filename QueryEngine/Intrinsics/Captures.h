#pragma once

// An automaton that finds a match and its groups in one pass. Each of its states stands for some
// ways in which the pattern may go on, and says which register has each position that they noted.
// Registers are in the order of their age. A step notes at most one position, the current one.

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): there is no C++ library here.

namespace kiln::runtime {

inline constexpr int kCaptureRegisters = 32;

/// A transition is the next state's first entry, then the register for the position, and then
/// flags.
inline constexpr int kStateBits = 20;
inline constexpr uint32_t kDropsRegisters = 1U << 30;  ///< Those that stay move to the front.
inline constexpr uint32_t kEndsSearch = 1U << 31;

}  // namespace kiln::runtime

#pragma once

#include <map>
#include <string>
#include <vector>

#include "kiln/bench/Harness.h"

// What `kiln bench kernel` times; docs/benchmarking.md has the notation. For the pipelines of a
// query, see `Session::benchmark`.

namespace kiln::bench {

/// Sizes and numbers in its strings are expressions over the parameters of the sweep.
struct UserKernel {
  std::string path;  ///< PTX, a cubin, a fatbin, or a .cu file if NVRTC is installed.
  std::string name;  ///< As in its source. May be empty if there is only one kernel.
  /// Such as "i32=n", "f32[n]=random", "out:f32[2*n]" or "x.npy".
  std::vector<std::string> arguments;
  /// By argument, from 1: a .npy file, or a fill such as "3.5".
  std::map<unsigned, std::string> expected;
  double tolerance = 1e-5;  ///< For floats: this share of the expected value, or of 1 if larger.
  uint64_t seed = 0;

  std::string grid;   ///< "X", "X,Y" or "X,Y,Z". By default as many blocks as are resident at once.
  std::string block;  ///< By default the parameter `block`, or else the best for occupancy.
  std::string sharedBytes = "0";
  std::string bytes;  ///< By default each buffer once, or twice if it is both read and written.
  std::string items = "0";

  std::vector<Axis> defines;                 ///< Macros of a .cu file, which are swept too.
  std::vector<std::string> compilerOptions;  ///< For NVRTC.
};

/// Checks and times the kernel at each point of the sweep.
/// @throws UnsupportedError  The harness is the CPU's.
void measureUserKernel(Harness& harness, const UserKernel& kernel, std::vector<Axis> axes = {});

/// Times some of "read", "copy", "gather", "atomics", "pack", "validate", "transfers", "launch" and
/// "interrupt"; with no name, all that the device has. Needs kiln::kiln.
/// @param axes  Replace the sweeps of the same name.
/// @throws InputError  A name is unknown, or none of those chosen has such an axis.
void measureBuiltIns(Harness& harness, const std::vector<std::string>& names = {},
                     const std::vector<Axis>& axes = {});

}  // namespace kiln::bench

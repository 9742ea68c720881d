#pragma once

#include <map>
#include <string>
#include <vector>

#include "kiln/bench/Harness.h"

// What `kiln bench kernel` times; docs/benchmarking.md has the notation. For the pipelines of a
// query, see `Session::benchmark`.

namespace kiln::bench {

/// Sizes and numbers in its strings are expressions over the parameters of the sweep. In the path,
/// the name and the arguments, "{n}" stands for a parameter's value.
struct UserKernel {
  std::string path;  ///< PTX, a cubin, a fatbin, or a .cu file if NVRTC is installed.
  std::string name;  ///< As in its source. May be empty if there is only one kernel.
  /// Such as "i32=n", "f32[n]=random", "out:f32[2*n]", "x.npy" or the struct "{f32[n], i32=n}".
  std::vector<std::string> arguments;
  /// By argument, from 1: a .npy file, or a fill such as "3.5".
  std::map<unsigned, std::string> expected;
  double tolerance = 1e-5;  ///< For floats: this share of the expected value, or of 1 if larger.
  uint64_t seed = 0;

  /// "X", "X,Y" or "X,Y,Z", over the parameters and `resident`: the blocks that run at once. That
  /// is the default, for a kernel that is seen to cover its data with it.
  std::string grid;
  std::string block;  ///< By default the parameter `block`, or else the best for occupancy.
  std::string sharedBytes = "0";
  std::string bytes;  ///< By default each buffer once, or twice if it is both read and written.
  std::string items = "0";

  std::vector<Axis> defines;                 ///< Macros of a .cu file, which are swept too.
  std::vector<std::string> compilerOptions;  ///< For NVRTC.
  std::string flops = "0";
};

/// Checks and times the kernel at each point of the sweep.
/// @throws UnsupportedError  The harness is the CPU's.
void measureUserKernel(Harness& harness, const UserKernel& kernel, std::vector<Axis> axes = {},
                       const Search& search = {});

/// Runs the benchmarks that have these names; with no name, all.
/// @param axes  Replace the sweeps of the same name.
/// @param search  For those that have all its axes; the others are swept.
/// @throws InputError  A name is unknown, or none of those chosen has such an axis.
void measureSome(Harness& harness, const std::vector<Benchmark>& benchmarks,
                 const std::vector<std::string>& names = {}, const std::vector<Axis>& axes = {},
                 const Search& search = {});

/// The same for "read", "copy", "gather", "atomics", "pack", "validate", "transfers", "launch" and
/// "interrupt", as far as the device has them. Needs kiln::kiln.
void measureBuiltIns(Harness& harness, const std::vector<std::string>& names = {},
                     const std::vector<Axis>& axes = {}, const Search& search = {});

}  // namespace kiln::bench

#pragma once

#include <exception>

#include "kiln/bench/Workloads.h"

namespace kiln::bench {

/// Compiles and loads a user's kernel for the points of a sweep, once for each that differs.
class KernelLoader {
 public:
  /// @throws InputError  Every point would load the same file, which is no source, and it fails.
  KernelLoader(device::Device device, const UserKernel& user, const std::vector<Axis>& axes);

  /// If that takes compiling, the other cores compile for the points that follow.
  device::DeviceKernel& at(const SweepPoint& point);

 private:
  struct Recipe {
    std::string path;
    std::string name;
    std::vector<std::string> options;
    bool operator==(const Recipe&) const = default;
  };
  struct Entry {
    Recipe recipe;
    std::unique_ptr<device::DeviceKernel> kernel;
    std::exception_ptr failure;
  };

  Recipe recipeAt(const SweepPoint& point) const;
  Entry& entryAt(const SweepPoint& point);
  std::unique_ptr<device::DeviceKernel> load(const Recipe& recipe) const;

  const device::Device device_;
  const UserKernel& user_;
  std::vector<Entry> entries_;
};

}  // namespace kiln::bench

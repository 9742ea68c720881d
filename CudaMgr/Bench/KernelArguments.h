#pragma once

#include "CudaMgr/Bench/ArgumentData.h"
#include "kiln/bench/Workloads.h"

namespace kiln::bench {

/// The arguments of a user's kernel at one point of a sweep.
class KernelArguments {
 public:
  /// Allocates and fills the buffers.
  /// @param earlier  Of another point. Its buffers serve again for as long as they are described
  ///                 alike, and the rest is let go before others are allocated.
  KernelArguments(const device::Device& device, const UserKernel& kernel, SweepPoint point,
                  std::shared_ptr<const KernelArguments> earlier = {});

  std::vector<device::Argument> list() const;
  /// The elements of the longest buffer.
  uint64_t mostElements() const;

  /// Gives every buffer its first values again, and waits.
  void restore() const;

  struct Written {
    device::Elements elements;
    unsigned argument;
    uint64_t changed;  ///< Elements that are not as they were at first.
  };
  std::vector<Written> written() const;
  device::Comparer& comparer() const { return *comparer_; }

  /// The size of all buffers.
  uint64_t bytes() const;

  /// After the first run: checks what is expected, and gives `work` its bytes, its outputs, and a
  /// reset of the inputs that the run changed.
  /// @throws ExecutionError  An output is not what was expected.
  void review(Work& work) const;

 private:
  struct Array {
    std::string key;  ///< All that its first values depend on.
    unsigned argument;
    bool outputOnly;
    device::Elements elements;
    device::Buffer original;
    uint64_t seed;
    std::string expectedKey;
    device::Buffer expected;
  };
  /// As C lays it out.
  struct Value {
    std::vector<char> bytes;
    size_t alignment = 1;
    device::Buffer buffer;  ///< If it is just this one's address.
  };

  Value make(std::string_view text, unsigned argument);
  Value makeStruct(std::string_view fields, unsigned argument);
  Array makeArray(std::string text, unsigned argument) const;
  void expect(unsigned argument, const std::string& text);
  std::string keyOf(const std::string& text) const;

  device::Device device_;
  SweepPoint point_;
  double tolerance_;
  uint64_t seed_;
  std::shared_ptr<device::Comparer> comparer_;
  std::vector<Value> values_;
  std::vector<Array> arrays_;
  std::vector<Array> inherited_;
};

}  // namespace kiln::bench

#include <array>

#include "CudaMgr/Bench/ElementTypes.h"
#include "CudaMgr/Bench/Probes.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "Shared/Text.h"

namespace kiln::device {

struct Comparer::State {
  /// The elements that differ, and the complement of the first one's index.
  using Found = std::array<uint64_t, 2>;

  Found onHost(const Buffer& actual, const Buffer& expected, bench::ElementFormat format,
               double tolerance) const {
    const std::vector<char> got = actual.read<char>();
    const std::vector<char> wanted = expected.read<char>();
    Found found{};
    for (uint64_t i = 0; i < got.size() / format.bytes; ++i) {
      const bool agree =
          format.agree(format.load(got.data(), i), format.load(wanted.data(), i), tolerance);
      if (!agree && found[0]++ == 0) found[1] = ~i;
    }
    return found;
  }

  Found onGpu(const Buffer& actual, const Buffer& expected, bench::ElementFormat format,
              double tolerance) {
    if (!kernel) kernel = bench::Probes(device).kernel("compare");
    Found found{};
    const Buffer outcome = Buffer::allocate(kernel->stream(), sizeof(found));
    kernel->stream().fill(outcome, 0);
    kernel->launch(
        {}, {actual, expected, uint64_t{actual.size() / format.bytes}, format, tolerance, outcome});
    outcome.read(0, found.data(), sizeof(found));
    return found;
  }

  Device device;
  std::unique_ptr<DeviceKernel> kernel;
};

Comparer::Comparer(Device device) : state_(std::make_unique<State>(std::move(device))) {}
Comparer::Comparer(Comparer&&) noexcept = default;
Comparer& Comparer::operator=(Comparer&&) noexcept = default;
Comparer::~Comparer() = default;

std::optional<Difference> Comparer::compare(const Elements& actual, const Buffer& expected,
                                            double tolerance) {
  const bench::ElementFormat format = bench::formatOf(actual.type);
  const size_t bytes = actual.buffer.size();
  if (bytes != expected.size() || bytes % format.bytes != 0) {
    throw InputError(concat("Cannot compare ", bytes, " bytes with ", expected.size(),
                            " as values of ", bench::nameOf(actual.type)));
  }
  const auto suitsKernel = [&](const Buffer& buffer) {
    return buffer.device() == state_->device && buffer.deviceCanAddress() &&
           buffer.deviceAddress() % format.bytes == 0;
  };
  // Fetching so few takes less time than loading the kernel.
  const bool onGpu = isGpu(state_->device) && bytes > 64 * kKiB && suitsKernel(actual.buffer) &&
                     suitsKernel(expected);
  const auto [count, complement] = onGpu
                                       ? state_->onGpu(actual.buffer, expected, format, tolerance)
                                       : state_->onHost(actual.buffer, expected, format, tolerance);
  if (count == 0) return std::nullopt;
  const uint64_t first = ~complement;
  const auto valueIn = [&](const Buffer& buffer) {
    uint64_t bits = 0;
    buffer.read(first * format.bytes, &bits, format.bytes);
    return bench::spellElement(actual.type, bits);
  };
  return Difference{count, first,
                    concat(count, " of ", bytes / format.bytes, " values are wrong; element ",
                           first, " is ", valueIn(actual.buffer), ", not ", valueIn(expected))};
}

}  // namespace kiln::device

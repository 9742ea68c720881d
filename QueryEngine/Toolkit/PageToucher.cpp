#include <algorithm>
#include <atomic>
#include <bit>

#include "CudaMgr/Sizes.h"
#include "QueryEngine/Toolkit/Lifetimes.h"
#include "QueryEngine/Toolkit/UnitKernel.h"
#include "kiln/kernels/Touch.h"

namespace kiln::device {
namespace {

/// Microseconds of work if the pages are mapped, and some milliseconds if each must migrate.
constexpr uint64_t kPagesPerLaunch = 16384;

enum TouchWord : uint8_t {
  kFirstPageWord,
  kPageBytesWord,
  kLowestWord,  ///< The offset of the buffer's first word from that page, if it is above it.
  kZeroWord,    ///< Hides from the optimiser that the access has no effect.
  kTouchWords
};

UnitKernel generateTouch(const Device& device, bool write) {
  return {device, "touch", kTouchWords, 1, [write](const UnitCode& code) {
            const Value offset = code.units[0].index * code.words[kPageBytesWord];
            const Value address =
                code.pointers[kFirstPageWord] + maximum(offset, code.words[kLowestWord]);
            const Value zero = code.words[kZeroWord].to(kI32);
            const Bool writes =
                write ? code.units[0].isNew
                      : (atomicLoad(kI32, address, Ordering::Relaxed, "") & zero) != 0;
            code.emit.ifThen(writes,
                             [&] { atomicUpdate(AtomicOp::Add, address, zero, code.atomicScope); });
          }};
}

}  // namespace

struct PageToucher::State {
  State(const Buffer& buffer, TouchOptions options)
      : buffer(buffer),
        options(options),
        begin(buffer.size() == 0 ? 0 : requireAddress(buffer.device(), buffer) & ~uint64_t{3}),
        end(buffer.size() == 0 ? 0 : buffer.deviceAddress() + buffer.size()),
        kernel(generateTouch(buffer.device(), options.write)) {}

  /// Calls `between` after each launch, and ends early if that returns false.
  bool pass(const Stream& stream, FunctionRef<bool()> between) const {
    const uint64_t page = options.pageBytes;
    for (uint64_t first = begin / page * page; first < end; first += kPagesPerLaunch * page) {
      kernel.launch(stream, std::min(kPagesPerLaunch, divideUp(end - first, page)),
                    {first, page, std::max(begin, first) - first, 0});
      if (!between()) return false;
    }
    return true;
  }

  const Buffer buffer;
  const TouchOptions options;
  const uint64_t begin;
  const uint64_t end;
  const UnitKernel kernel;
  std::atomic<uint64_t> passes{0};
  PendingWork pending;
  BackgroundThread thread;
};

PageToucher::PageToucher(const Buffer& buffer, TouchOptions options) {
  constexpr size_t kLargestPage = size_t{1} << 40;
  if (!std::has_single_bit(options.pageBytes) || options.pageBytes < sizeof(uint32_t) ||
      options.pageBytes > kLargestPage) {
    throw InputError(concat("A page of ", options.pageBytes,
                            " bytes is out of range: use a power of two, from 4 on"));
  }
  state_ = std::make_unique<State>(buffer, options);
}
PageToucher::PageToucher(PageToucher&&) noexcept = default;
PageToucher& PageToucher::operator=(PageToucher&&) noexcept = default;
PageToucher::~PageToucher() = default;

void PageToucher::touch(const Stream& stream) {
  requireStreamOf(state_->buffer.device(), stream);
  state_->pass(stream, [] { return true; });
  state_->pending.hold(stream, {});
}

void PageToucher::start() {
  State& state = *state_;
  state.thread.requireIdle();
  state.passes = 0;
  state.thread.start([&state, stream = Stream(state.buffer.device())] {
    const auto rest = [&] {
      stream.synchronize();
      return state.thread.rest(state.options.pause);
    };
    while (state.pass(stream, rest)) {
      ++state.passes;
      if (state.begin == state.end && !rest()) return;
    }
  });
}

uint64_t PageToucher::passes() const { return state_->passes; }

void PageToucher::stop() { state_->thread.stop(); }

}  // namespace kiln::device

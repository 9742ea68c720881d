#include "QueryEngine/Execution/Results/Failures.h"

#include <bit>
#include <utility>

#include "QueryEngine/Execution/ExprText.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr size_t kLongestQuote = 200;

/// Cuts no character.
std::string shortened(std::string text) {
  if (text.size() <= kLongestQuote) return text;
  size_t end = kLongestQuote;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return text.replace(end, text.npos, "...");
}

/// Reads the values that a kernel has noted, in their order.
class Detail {
 public:
  Detail(const ControlBlock& control, Queue& queue) : next_(control.detail), queue_(queue) {}

  std::string next(const Facts& facts) {
    const uint64_t* words = std::exchange(next_, next_ + Failure::wordsFor(facts));
    return shortened(toString(valueOf(facts, words), facts.type));
  }

 private:
  Scalar valueOf(const Facts& facts, const uint64_t* words) const {
    if (facts.type.isFloating()) return std::bit_cast<double>(words[0]);
    if (facts.isCoded()) return facts.dictionary->at(words[0]);
    if (!facts.isPlainString()) {
      if (Failure::wordsFor(facts) == 1) return Int128{static_cast<int64_t>(words[0])};
      return static_cast<Int128>((UInt128{words[1]} << 64) | words[0]);
    }
    std::string text(std::min<uint64_t>(words[1], kLongestQuote + 1), '\0');
    if (!text.empty()) queue_.download(text.data(), words[0], text.size());
    return text;
  }

  const uint64_t* next_;
  Queue& queue_;
};

}  // namespace

std::string describeFailure(const Failure& failure, const ControlBlock& control, Queue& queue,
                            const Plan& plan) {
  Detail detail(control, queue);
  std::string message = failure.message;
  if (const size_t gap = message.find("{}"); gap != std::string::npos && failure.culprit)
    message.replace(gap, 2, detail.next(*failure.culprit));
  if (!failure.call) return message;
  message += " (in " + shortened(textForUser(*failure.call, plan));
  const char* before = ", where ";
  for (const auto& [position, facts] : failure.operands) {
    message += concat(std::exchange(before, " and "),
                      shortened(textForUser(*failure.call->args[position], plan)), " = ",
                      detail.next(facts));
  }
  return message + ')';
}

}  // namespace kiln

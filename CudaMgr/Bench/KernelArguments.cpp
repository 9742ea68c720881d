#include "CudaMgr/Bench/KernelArguments.h"

#include <algorithm>

#include "CudaMgr/Bench/Sweep.h"
#include "Shared/Text.h"

namespace kiln::bench {

using device::Buffer;

KernelArguments::KernelArguments(const device::Device& device, const UserKernel& kernel,
                                 const SweepPoint& point)
    : device_(device), point_(point), tolerance_(kernel.tolerance) {
  const auto seedOf = [&](size_t number) { return kernel.seed * 1024 + number; };
  for (const std::string& text : kernel.arguments) {
    try {
      entries_.push_back(make(text, seedOf(entries_.size() + 1)));
    } catch (const InputError& error) {
      throw InputError(concat("Argument ", entries_.size() + 1, " (", text, "): ", error.what()));
    }
  }
  for (const auto& [number, text] : kernel.expected) {
    if (number == 0 || number > entries_.size() || !entries_[number - 1].buffer.allocation()) {
      throw InputError(
          concat("An output is expected of argument ", number, ", which is no buffer"));
    }
    entries_[number - 1].expected = expectedOf(entries_[number - 1], text, seedOf(number));
  }
}

KernelArguments::Entry KernelArguments::make(std::string text, uint64_t seed) const {
  Entry entry{.outputOnly = text.starts_with("out:")};
  if (entry.outputOnly) text.erase(0, text.find(':') + 1);
  if (text.ends_with(".npy")) {
    entry.initial = loadNpy(text);
    entry.buffer = Buffer::allocate(device_, entry.initial.bytes.size());
    entry.buffer.write(entry.initial.bytes);
    return entry;
  }

  const size_t equals = std::min(text.find('='), text.size());
  const std::string_view shape = std::string_view(text).substr(0, equals);
  const size_t bracket = std::min(shape.find('['), shape.size());
  const bool isBuffer = shape.ends_with(']') && bracket < shape.size();
  const bool hasFill = equals < text.size();
  const auto type = ElementType::parse(shape.substr(0, bracket));
  if (!type || (!isBuffer && (bracket < shape.size() || !hasFill || entry.outputOnly))) {
    throw InputError(
        "write TYPE=VALUE, TYPE[COUNT], TYPE[COUNT]=FILL or FILE.npy, where TYPE is i8 to i64, u8 "
        "to u64, f16, f32 or f64");
  }
  size_t count = 1;
  if (isBuffer) {
    count = countAt(point_, shape.substr(bracket + 1, shape.size() - bracket - 2));
    entry.buffer = Buffer::allocate(device_, count * type->bytes);
  }
  // An output starts as noise too, so that a value which the kernel never writes is found.
  entry.initial = ArgumentData::filled(*type, count, hasFill ? text.substr(equals + 1) : "random",
                                       point_, seed);
  if (isBuffer) entry.buffer.write(entry.initial.bytes);
  return entry;
}

ArgumentData KernelArguments::expectedOf(const Entry& entry, const std::string& text,
                                         uint64_t seed) const {
  const ArgumentData& given = entry.initial;
  if (!text.ends_with(".npy"))
    return ArgumentData::filled(given.type, given.count(), text, point_, seed);
  ArgumentData expected = loadNpy(text);
  if (expected.type != given.type || expected.count() != given.count()) {
    throw InputError(concat(text, " holds ", expected.type.name(), '[', expected.count(),
                            "], but its argument is ", given.type.name(), '[', given.count(), ']'));
  }
  return expected;
}

ArgumentData KernelArguments::loadNpy(std::string path) const {
  for (const auto& [name, value] : point_.values) {
    const std::string mark = '{' + name + '}';
    for (size_t at = 0; (at = path.find(mark, at)) != std::string::npos; at += value.size()) {
      path.replace(at, mark.size(), value);
    }
  }
  return ArgumentData::load(path);
}

std::vector<device::Argument> KernelArguments::list() const {
  std::vector<device::Argument> arguments;
  for (const Entry& entry : entries_) {
    const std::vector<char>& value = entry.initial.bytes;
    arguments.push_back(entry.buffer.allocation()
                            ? device::Argument(entry.buffer)
                            : device::Argument::borrow(value.data(), value.size()));
  }
  return arguments;
}

void KernelArguments::review(Work& work) {
  for (size_t number = 1; const Entry& entry : entries_) {
    const size_t own = number++;
    work.bytes += entry.buffer.size();
    if (entry.outputOnly && !entry.expected) continue;
    if (!entry.buffer.allocation()) continue;
    const std::vector<char> now = entry.buffer.read<char>();
    if (const auto wrong =
            entry.expected ? entry.expected->differenceOf(now, tolerance_) : std::nullopt) {
      throw ExecutionError(concat("Argument ", own, " is not as expected: ", *wrong));
    }
    if (entry.outputOnly || now == entry.initial.bytes) continue;
    work.bytes += entry.buffer.size();
    originals_.emplace_back(entry.buffer, Buffer::allocate(device_, entry.buffer.size()));
    originals_.back().second.write(entry.initial.bytes);
  }
  if (originals_.empty()) return;
  work.reset = [this](const device::Stream& stream) {
    for (const auto& [buffer, original] : originals_) stream.copy(buffer, original);
  };
}

}  // namespace kiln::bench

#include "CudaMgr/Bench/KernelArguments.h"

#include <algorithm>
#include <cstring>

#include "CudaMgr/Bench/Sweep.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"

namespace kiln::bench {
namespace {

[[noreturn]] void refuseArgument() {
  throw InputError(
      "write TYPE=VALUE, TYPE[COUNT], TYPE[COUNT]=FILL, FILE.npy or {FIELD, ...}, where TYPE is i8 "
      "to "
      "i64, u8 to u64, e4m3, e5m2, f16, bf16, f32 or f64");
}

ElementType requireType(std::string_view name) {
  const auto type = elementTypeNamed(name);
  if (!type) refuseArgument();
  return *type;
}

device::Buffer uploaded(const device::Device& device, const ArgumentData& data) {
  device::Buffer buffer = device::Buffer::allocate(device, data.bytes.size());
  buffer.write(data.bytes);
  return buffer;
}

}  // namespace

using device::Buffer;

KernelArguments::KernelArguments(const device::Device& device, const UserKernel& kernel,
                                 SweepPoint point, std::shared_ptr<const KernelArguments> earlier)
    : device_(device),
      point_(std::move(point)),
      tolerance_(kernel.tolerance),
      seed_(kernel.seed),
      comparer_(earlier ? earlier->comparer_ : std::make_shared<device::Comparer>(device)),
      inherited_(earlier ? earlier->arrays_ : std::vector<Array>()) {
  earlier.reset();
  for (const std::string& text : kernel.arguments) {
    const auto number = static_cast<unsigned>(values_.size() + 1);
    try {
      values_.push_back(make(withValues(text, point_), number));
    } catch (const InputError& error) {
      throw InputError(concat("Argument ", number, " (", text, "): ", error.what()));
    }
  }
  inherited_.clear();
  for (const auto& [number, text] : kernel.expected) expect(number, withValues(text, point_));
  restore();
}

std::string KernelArguments::keyOf(const std::string& text) const {
  SweepPoint used = point_;
  std::erase_if(used.values,
                [&](const auto& value) { return text.find(value.first) == std::string::npos; });
  return text + ' ' + used.label();
}

// NOLINTNEXTLINE(misc-no-recursion): structs nest.
KernelArguments::Value KernelArguments::make(std::string_view text, unsigned argument) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.starts_with('{') && text.ends_with('}'))
    return makeStruct(text.substr(1, text.size() - 2), argument);
  const size_t equals = text.find('=');
  if (text.ends_with(".npy") || text.substr(0, equals).ends_with(']')) {
    const size_t position = arrays_.size();
    if (position >= inherited_.size() || inherited_[position].key != keyOf(std::string(text)))
      inherited_.clear();
    arrays_.push_back(inherited_.empty() ? makeArray(std::string(text), argument)
                                         : inherited_[position]);
    Value pointer{std::vector<char>(sizeof(uint64_t)), sizeof(uint64_t),
                  arrays_.back().elements.buffer};
    const uint64_t address = pointer.buffer.deviceAddress();
    std::memcpy(pointer.bytes.data(), &address, sizeof(address));
    return pointer;
  }
  if (equals == std::string_view::npos) refuseArgument();
  const ArgumentData scalar =
      ArgumentData::filled(requireType(text.substr(0, equals)), 1,
                           std::string(text.substr(equals + 1)), point_, seed_ * 1024 + argument);
  return {scalar.bytes, scalar.bytes.size()};
}

// NOLINTNEXTLINE(misc-no-recursion)
KernelArguments::Value KernelArguments::makeStruct(std::string_view fields, unsigned argument) {
  constexpr int kMostDepth = 32;
  Value whole;
  int depth = 0;
  for (size_t begin = 0, end = 0; end <= fields.size(); ++end) {
    const char c = end == fields.size() ? ',' : fields[end];
    depth += c == '{' ? 1 : c == '}' ? -1 : 0;
    if (depth < 0 || depth > kMostDepth || (end == fields.size() && depth != 0)) refuseArgument();
    if (c != ',' || depth != 0) continue;
    const Value field = make(fields.substr(begin, end - begin), argument);
    whole.bytes.resize(device::roundUp(whole.bytes.size(), field.alignment));
    whole.bytes.insert(whole.bytes.end(), field.bytes.begin(), field.bytes.end());
    whole.alignment = std::max(whole.alignment, field.alignment);
    begin = end + 1;
  }
  whole.bytes.resize(device::roundUp(whole.bytes.size(), whole.alignment));
  return whole;
}

KernelArguments::Array KernelArguments::makeArray(std::string text, unsigned argument) const {
  const auto before =
      static_cast<uint64_t>(std::ranges::count(arrays_, argument, &Array::argument));
  Array array{.key = keyOf(text),
              .argument = argument,
              .outputOnly = text.starts_with("out:"),
              .seed = seed_ * 1024 + argument + (before << 48)};
  if (array.outputOnly) text.erase(0, text.find(':') + 1);
  ArgumentData data;
  if (text.ends_with(".npy")) {
    const size_t colon = text.find(':');
    const auto raw = elementTypeNamed(std::string_view(text).substr(0, colon));
    data = ArgumentData::load(raw ? text.substr(colon + 1) : text, raw);
    if (raw && raw != data.type) throw InputError(concat("the file holds ", nameOf(data.type)));
    array.elements.buffer = Buffer::allocate(device_, data.bytes.size());
  } else {
    const size_t equals = std::min(text.find('='), text.size());
    const size_t bracket = std::min(text.find('['), equals);
    const ElementType type = requireType(std::string_view(text).substr(0, bracket));
    const size_t count = countAt(point_, text.substr(bracket + 1, equals - bracket - 2));
    array.elements.buffer = Buffer::allocate(device_, count * formatOf(type).bytes);
    // An output starts as noise too, so that a value which the kernel never writes is found.
    data = ArgumentData::filled(
        type, count, equals < text.size() ? text.substr(equals + 1) : "random", point_, array.seed);
  }
  array.elements.type = data.type;
  array.original = uploaded(device_, data);
  return array;
}

void KernelArguments::expect(unsigned argument, const std::string& text) {
  std::vector<Array*> found;
  for (Array& array : arrays_) {
    if (array.argument == argument) found.push_back(&array);
  }
  if (found.size() > 1) std::erase_if(found, [](const Array* array) { return !array->outputOnly; });
  if (found.size() != 1) {
    throw InputError(
        concat("An output is expected of argument ", argument,
               ", which is no buffer, nor a struct with just one, or just one that is out:"));
  }
  Array& array = *found.front();
  if (array.expectedKey == keyOf(text)) return;
  const ElementType type = array.elements.type;
  const size_t count = array.original.size() / formatOf(type).bytes;
  const ArgumentData expected = text.ends_with(".npy")
                                    ? ArgumentData::load(text, type)
                                    : ArgumentData::filled(type, count, text, point_, array.seed);
  if (expected.type != type || expected.count() != count) {
    throw InputError(concat(text, " holds ", nameOf(expected.type), '[', expected.count(),
                            "], but its argument is ", nameOf(type), '[', count, ']'));
  }
  array.expected = uploaded(device_, expected);
  array.expectedKey = keyOf(text);
}

std::vector<device::Argument> KernelArguments::list() const {
  std::vector<device::Argument> arguments;
  for (const Value& value : values_) {
    arguments.push_back(value.buffer.allocation()
                            ? device::Argument(value.buffer)
                            : device::Argument::borrow(value.bytes.data(), value.bytes.size()));
  }
  return arguments;
}

uint64_t KernelArguments::mostElements() const {
  uint64_t most = 0;
  for (const Array& array : arrays_)
    most = std::max(most, array.original.size() / formatOf(array.elements.type).bytes);
  return most;
}

uint64_t KernelArguments::bytes() const {
  uint64_t sum = 0;
  for (const Array& array : arrays_) sum += array.original.size();
  return sum;
}

void KernelArguments::restore() const {
  for (const Array& array : arrays_) copy(array.elements.buffer, array.original);
}

std::vector<KernelArguments::Written> KernelArguments::written() const {
  std::vector<Written> all;
  for (const Array& array : arrays_) {
    const auto change = comparer_->compare(array.elements, array.original);
    if (change || array.outputOnly)
      all.push_back({array.elements, array.argument, change ? change->count : 0});
  }
  return all;
}

void KernelArguments::review(Work& work) const {
  const bool expectsAny =
      std::ranges::any_of(arrays_, [](const Array& array) { return !array.expectedKey.empty(); });
  std::vector<std::pair<Buffer, Buffer>> originals;
  work.bytes = bytes();
  for (const Array& array : arrays_) {
    if (const auto wrong = array.expectedKey.empty()
                               ? std::nullopt
                               : comparer_->compare(array.elements, array.expected, tolerance_)) {
      throw ExecutionError(
          concat("Argument ", array.argument, " is not as expected: ", wrong->text));
    }
    const bool isChangedInput =
        !array.outputOnly && comparer_->compare(array.elements, array.original);
    if (!expectsAny && (array.outputOnly || isChangedInput)) work.outputs.push_back(array.elements);
    if (!isChangedInput) continue;
    work.bytes += array.original.size();
    originals.emplace_back(array.elements.buffer, array.original);
  }
  if (originals.empty()) return;
  work.reset = [originals](const device::Stream& stream) {
    for (const auto& [buffer, original] : originals) stream.copy(buffer, original);
  };
}

}  // namespace kiln::bench

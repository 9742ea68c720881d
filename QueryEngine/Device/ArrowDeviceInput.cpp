#include "QueryEngine/Device/ArrowDeviceInput.h"

#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/BatchStream.h"
#include "QueryEngine/Device/Device.h"
#include "Shared/Text.h"
#include "kiln/device/Buffer.h"

namespace kiln {
namespace {

constexpr int kMaxNesting = 64;
/// More than any memory holds, and few enough that sizes in bytes do not overflow.
constexpr int64_t kMaxArrayRows = int64_t{1} << 40;

/// Bytes for each row of an array that has a validity and a value buffer; 0 for bits.
int64_t valueWidth(const ArrowSchema& schema) {
  const std::string_view format = schema.format;
  if (format == "b") return 0;
  if (format == "e") return 2;
  if (format.starts_with("w:"))
    return std::clamp(std::strtol(schema.format + 2, nullptr, 10), 1L, 1L << 20);
  if (format.starts_with("d:") && format.ends_with(",256")) return 32;
  ArrowSchema bare = schema;  // Neither an extension nor a dictionary changes the width.
  bare.metadata = nullptr;
  bare.dictionary = nullptr;
  const int width = arrowFormat(bare).width;
  if (width == 0) throw InputError(concat("the format \"", format, "\" is unknown"));
  return width;
}

/// Copies one array and, through others of its kind, those beneath it.
class HostCopy {
 public:
  /// @param stream  Null if the host can read the array.
  /// @param first, rows  Those that its parent shows, which are all that are copied.
  static Owned<ArrowArray> of(const ArrowSchema* schema, const ArrowArray* array,
                              const device::Stream* stream, int depth, int64_t first = 0,
                              std::optional<int64_t> rows = {}) {
    if (schema == nullptr || schema->format == nullptr || array == nullptr || depth > kMaxNesting) {
      throw InputError("an array or its schema is missing, or nested too deeply");
    }
    const int64_t length = rows.value_or(array->length);
    if (array->offset < 0 || array->offset > kMaxArrayRows || length < 0 ||
        array->length > kMaxArrayRows || first + length > array->length) {
      throw InputError("an array has an impossible length or offset");
    }
    auto copy = std::unique_ptr<HostCopy>(new HostCopy(*schema, *array, stream, depth));
    ArrowArray result = copy->run(array->offset + first, length);
    result.private_data = copy.release();
    result.release = [](ArrowArray* self) {
      delete static_cast<HostCopy*>(self->private_data);
      self->release = nullptr;
    };
    return Owned<ArrowArray>(&result);
  }

 private:
  HostCopy(const ArrowSchema& schema, const ArrowArray& array, const device::Stream* stream,
           int depth)
      : schema_(schema), array_(array), format_(schema.format), stream_(stream), depth_(depth) {}

  ArrowArray run(int64_t begin, int64_t length) {
    // Bitmaps are cut at whole bytes. A nested array other than a struct is not cut at all.
    const bool isStruct = format_ == "+s";
    skip_ = isStruct || !format_.starts_with('+') ? begin / 8 * 8 : 0;
    rows_ = begin + length - skip_;
    if (format_ != "n" && format_ != "+r") copyBuffers();
    copyChildren(isStruct);
    if (schema_.dictionary != nullptr) {
      dictionary_ = of(schema_.dictionary, array_.dictionary, stream_, depth_ + 1);
    }
    const bool countHolds = length == array_.length || array_.null_count == 0;
    return {.length = length,
            .null_count = countHolds ? array_.null_count : -1,
            .offset = begin - skip_,
            .n_buffers = std::ssize(buffers_),
            .n_children = std::ssize(pointers_),
            .buffers = buffers_.data(),
            .children = pointers_.data(),
            .dictionary = dictionary_ ? dictionary_.get() : nullptr};
  }

  void copyBuffers() {
    if (format_.starts_with("+u")) {
      addRows(1);
      if (format_.starts_with("+ud")) addRows(4);
      return;
    }
    if (source(0) == nullptr) {
      buffers_.push_back(nullptr);
    } else {
      addRows(0);
    }
    if (format_ == "u" || format_ == "z") {
      addStrings<int32_t>();
    } else if (format_ == "U" || format_ == "Z") {
      addStrings<int64_t>();
    } else if (format_ == "vu" || format_ == "vz") {
      addViews();
    } else if (format_ == "+l" || format_ == "+m" || format_ == "+L") {
      add(0, rows_ == 0 ? 0 : (rows_ + 1) * (format_ == "+L" ? 8 : 4));
    } else if (format_ == "+vl" || format_ == "+vL") {
      addRows(format_ == "+vl" ? 4 : 8);
      addRows(format_ == "+vl" ? 4 : 8);
    } else if (!format_.starts_with('+')) {
      addRows(valueWidth(schema_));
    }
  }

  void copyChildren(bool isStruct) {
    if (array_.n_children != schema_.n_children ||
        (array_.n_children > 0 && (array_.children == nullptr || schema_.children == nullptr))) {
      throw InputError("an array lacks the children that its schema has");
    }
    for (int64_t i = 0; i < array_.n_children; ++i) {
      const ArrowSchema* child = schema_.children[i];
      try {
        children_.push_back(of(child, array_.children[i], stream_, depth_ + 1, skip_,
                               isStruct ? std::optional(rows_) : std::nullopt));
      } catch (const InputError& error) {
        if (child == nullptr || child->name == nullptr) throw;
        throw InputError(concat("column \"", child->name, "\": ", error.what()));
      }
    }
    for (Owned<ArrowArray>& child : children_) pointers_.push_back(child.get());
  }

  template <typename Offset>
  void addStrings() {
    constexpr int64_t kWidth = sizeof(Offset);
    auto* offsets =
        static_cast<Offset*>(add(skip_ * kWidth, rows_ == 0 ? 0 : (rows_ + 1) * kWidth));
    if (rows_ == 0) offsets[0] = 0;
    const Offset start = offsets[0];
    for (Offset& offset : std::span(offsets, rows_ + 1)) {
      if (start < 0 || offset < start) throw InputError("its offsets are not in order");
      offset -= start;
    }
    add(start, offsets[rows_]);
  }

  void addViews() {
    constexpr int64_t kViewBytes = 16;
    addRows(kViewBytes);
    const int64_t count = array_.n_buffers - 3;
    if (count < 0) throw InputError("an array lacks a buffer");
    // Producers disagree on where the sizes are, and `read` serves both.
    const DeviceMemory sizes = read(source(count + 2), 0, count * 8);
    for (const int64_t size : std::span(static_cast<int64_t*>(sizes.owner.get()), count)) {
      add(0, size);
    }
    buffers_.push_back(memory_.emplace_back(sizes).owner.get());
  }

  const void* source(int64_t buffer) const {
    if (buffer >= array_.n_buffers || array_.buffers == nullptr) {
      throw InputError("an array lacks a buffer");
    }
    return array_.buffers[buffer];
  }

  void addRows(int64_t width) {
    if (width == 0) {
      add(skip_ / 8, (rows_ + 7) / 8);
    } else {
      add(skip_ * width, rows_ * width);
    }
  }

  /// Copies part of the next buffer.
  void* add(int64_t start, int64_t bytes) {
    void* host = memory_.emplace_back(read(source(std::ssize(buffers_)), start, bytes)).owner.get();
    buffers_.push_back(host);
    return host;
  }

  DeviceMemory read(const void* buffer, int64_t start, int64_t bytes) const {
    if (bytes < 0 || (bytes > 0 && buffer == nullptr)) throw InputError("an array lacks a buffer");
    if (bytes == 0) return allocateHost(0);
    char* from = const_cast<char*>(static_cast<const char*>(buffer)) + start;
    if (stream_ == nullptr) {
      DeviceMemory host = allocateHost(bytes);
      std::memcpy(host.owner.get(), from, bytes);
      return host;
    }
    const device::Buffer view = device::Buffer::view(stream_->device(), from, bytes);
    DeviceMemory host = allocateHost(bytes);
    stream_->download(host.owner.get(), view);
    return host;
  }

  // Used only while copying.
  const ArrowSchema& schema_;
  const ArrowArray& array_;
  std::string_view format_;
  const device::Stream* stream_;
  int depth_;
  int64_t skip_ = 0;  ///< Rows at the start of each buffer that are left out.
  int64_t rows_ = 0;  ///< Those that follow.

  std::vector<DeviceMemory> memory_;
  std::vector<const void*> buffers_;
  std::vector<Owned<ArrowArray>> children_;
  std::vector<ArrowArray*> pointers_;
  Owned<ArrowArray> dictionary_;
};

void checkStatus(ArrowDeviceArrayStream& stream, int status) {
  if (status == 0) return;
  const char* reason = stream.get_last_error != nullptr ? stream.get_last_error(&stream) : nullptr;
  throw InputError(reason != nullptr ? reason : concat("The Arrow stream failed with ", status));
}

Owned<ArrowSchema> schemaOf(ArrowDeviceArrayStream& stream) {
  Owned<ArrowSchema> schema;
  checkStatus(stream, stream.get_schema(&stream, schema.get()));
  if (!schema) throw InputError("The Arrow stream has no schema");
  return schema;
}

}  // namespace

Owned<ArrowArray> copyToHost(const ArrowSchema& schema, const ArrowDeviceArray& array) {
  const ArrowDeviceType type = array.device_type;
  std::optional<device::Stream> stream;
  if (type == ARROW_DEVICE_CUDA || type == ARROW_DEVICE_CUDA_HOST ||
      type == ARROW_DEVICE_CUDA_MANAGED) {
    stream.emplace(device::Device::gpu(static_cast<int>(std::max<int64_t>(array.device_id, 0))));
    if (array.sync_event != nullptr) stream->waitForNative(*static_cast<void**>(array.sync_event));
  } else if (type != ARROW_DEVICE_CPU) {
    throw InputError(concat("An Arrow array is on a device of type ", type, ", not CPU or CUDA"));
  }
  try {
    return HostCopy::of(&schema, &array.array, stream ? &*stream : nullptr, 0);
  } catch (const InputError& error) {
    throw InputError(concat("Cannot read an Arrow device array: ", error.what()));
  }
}

Owned<ArrowArrayStream> hostStream(Owned<ArrowDeviceArrayStream> stream) {
  if (!stream || stream->get_schema == nullptr || stream->get_next == nullptr) {
    throw InputError("The Arrow stream is released or malformed");
  }
  const auto source = std::make_shared<Owned<ArrowDeviceArrayStream>>(std::move(stream));
  const auto schema = std::make_shared<Owned<ArrowSchema>>(schemaOf(*source->get()));
  const auto next = [source, schema] {
    ArrowDeviceArray placed{};
    checkStatus(*source->get(), (*source)->get_next(source->get(), &placed));
    Owned<ArrowArray> batch(&placed.array);
    if (!batch || placed.device_type == ARROW_DEVICE_CPU) return batch;
    return copyToHost(**schema, placed);
  };
  return functionStream([source] { return schemaOf(*source->get()); }, next);
}

}  // namespace kiln

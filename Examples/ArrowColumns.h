#pragma once

// The least that a program without an Arrow library needs: vectors to a batch, and back. With
// Arrow C++, arrow::ExportRecordBatch and arrow::ImportRecordBatchReader do this.

#include <kiln/Runtime.h>

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace example {

/// Columns of one length, without NULLs. Copies share their values.
class Batch {
 public:
  template <typename Number>
  Batch& add(std::string name, std::vector<Number> values) {
    static_assert(std::is_signed_v<Number> && (sizeof(Number) == 4 || sizeof(Number) == 8));
    constexpr bool kWide = sizeof(Number) == 8;
    const char* format = std::is_integral_v<Number> ? (kWide ? "l" : "i") : (kWide ? "g" : "f");
    const auto held = std::make_shared<std::vector<Number>>(std::move(values));
    rows_ = std::ssize(*held);
    columns_.push_back({std::move(name), format, {nullptr, held->data()}, held});
    return *this;
  }

  Batch& add(std::string name, const std::vector<std::string>& values) {
    const auto held = std::make_shared<std::pair<std::vector<int32_t>, std::string>>();
    auto& [offsets, bytes] = *held;
    offsets.push_back(0);
    for (const std::string& value : values) {
      offsets.push_back(static_cast<int32_t>((bytes += value).size()));
    }
    rows_ = std::ssize(values);
    columns_.push_back({std::move(name), "u", {nullptr, offsets.data(), bytes.data()}, held});
    return *this;
  }

  kiln::Owned<ArrowSchema> schema() const {
    return exported(ArrowSchema{.format = "+s"}, [](Column& column) {
      return ArrowSchema{.format = column.format, .name = column.name.c_str()};
    });
  }

  kiln::Owned<ArrowArray> array() const {
    static const void* noNulls = nullptr;
    return exported(ArrowArray{.length = rows_, .n_buffers = 1, .buffers = &noNulls},
                    [this](Column& column) {
                      return ArrowArray{.length = rows_,
                                        .n_buffers = std::ssize(column.buffers),
                                        .buffers = column.buffers.data()};
                    });
  }

  operator kiln::ArrowInput() const { return {schema(), array()}; }

 private:
  struct Column {
    std::string name;
    const char* format;
    std::vector<const void*> buffers;
    std::shared_ptr<void> owner;
  };

  template <typename Struct, typename Describe>
  kiln::Owned<Struct> exported(Struct parent, Describe describe) const {
    struct Parts {
      std::vector<Column> columns;
      std::list<Struct> children;
      std::vector<Struct*> pointers;
    };
    auto* parts = new Parts{columns_, {}, {}};
    for (Column& column : parts->columns) {
      parts->pointers.push_back(&parts->children.emplace_back(describe(column)));
      parts->pointers.back()->release = [](Struct* child) { child->release = nullptr; };
    }
    parent.n_children = std::ssize(parts->pointers);
    parent.children = parts->pointers.data();
    parent.private_data = parts;
    parent.release = [](Struct* self) {
      delete static_cast<Parts*>(self->private_data);
      self->release = nullptr;
    };
    return kiln::Owned<Struct>(&parent);
  }

  std::vector<Column> columns_;
  int64_t rows_ = 0;
};

/// One column of a result in host memory, which has that type and no NULL.
template <typename Value>
std::vector<Value> column(const kiln::RunResult& result, int position) {
  std::vector<Value> values;
  for (const auto& batch : result.batches) {
    const void** buffers = batch->children[position]->buffers;
    for (int64_t row = 0; row < batch->length; ++row) {
      if constexpr (std::is_same_v<Value, std::string>) {
        const auto* offsets = static_cast<const int32_t*>(buffers[1]);
        values.emplace_back(static_cast<const char*>(buffers[2]) + offsets[row],
                            offsets[row + 1] - offsets[row]);
      } else {
        values.push_back(static_cast<const Value*>(buffers[1])[row]);
      }
    }
  }
  return values;
}

}  // namespace example

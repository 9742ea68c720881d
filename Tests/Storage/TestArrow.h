#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln::test {

using Values = std::vector<Scalar>;
inline const Scalar kNull;

inline Scalar integer(Int128 value) { return value; }

inline Values generate(size_t count, const std::function<Scalar(int64_t)>& valueAt) {
  Values values;
  for (size_t i = 0; i < count; ++i) values.push_back(valueAt(static_cast<int64_t>(i)));
  return values;
}

template <typename Value>
std::string bytesOf(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

/// A bitmap from such text as "1101".
inline std::string bits(const std::string& text) {
  std::string bitmap((text.size() + 7) / 8, '\0');
  for (size_t i = 0; i < text.size(); ++i) {
    bitmap[i / 8] = static_cast<char>(bitmap[i / 8] | (text[i] - '0') << (i % 8));
  }
  return bitmap;
}

/// An Arrow array spelled out buffer by buffer, right or wrong. An empty buffer is a null pointer.
struct RawArray {
  std::string format;
  int64_t length = 0;
  std::vector<std::string> buffers;
  int64_t offset = 0;
  int64_t nulls = -1;
  std::shared_ptr<RawArray> dictionary;
  bool ordered = false;
  std::string metadata;

  RawArray sliced(int64_t first, int64_t rows) const {
    return {format, rows, buffers, offset + first, nulls, dictionary};
  }
  RawArray indexing(const RawArray& entries) const {
    return {format, length, buffers, offset, nulls, std::make_shared<RawArray>(entries)};
  }
};

template <typename Value>
RawArray fixed(std::string format, const std::vector<Value>& values,
               const std::string& valid = "") {
  return {std::move(format), std::ssize(values), {bits(valid), bytesOf(values)}};
}

template <typename Offset = int32_t>
RawArray strings(const std::vector<std::string>& values, const std::string& valid = "") {
  std::vector<Offset> offsets{0};
  std::string bytes;
  for (const std::string& value : values) {
    bytes += value;
    offsets.push_back(static_cast<Offset>(bytes.size()));
  }
  return {
      sizeof(Offset) == 4 ? "u" : "U", std::ssize(values), {bits(valid), bytesOf(offsets), bytes}};
}

inline Owned<ArrowArray> exportArray(const RawArray& raw) {
  struct Parts {
    RawArray raw;
    Owned<ArrowArray> dictionary;
  };
  const auto parts = std::make_shared<Parts>(raw);
  std::vector<const void*> buffers;
  for (const std::string& buffer : parts->raw.buffers) {
    buffers.push_back(buffer.empty() ? nullptr : buffer.data());
  }
  Owned<ArrowArray> array = arrowColumn(TypeId::Int32, raw.length, raw.nulls, buffers, parts);
  array->offset = raw.offset;
  if (raw.dictionary) {
    parts->dictionary = exportArray(*raw.dictionary);
    array->dictionary = parts->dictionary.get();
  }
  return array;
}

/// A schema that owns nothing.
inline ArrowSchema live(ArrowSchema schema) {
  schema.release = [](ArrowSchema* self) { self->release = nullptr; };
  return schema;
}

/// A struct of one column, "x", in the format of `raw`.
inline Owned<ArrowSchema> exportSchema(const RawArray& raw) {
  struct Parts {
    std::string format;
    std::string entryFormat;
    std::string metadata;
    ArrowSchema entries;
    ArrowSchema column;
    ArrowSchema* child;
  };
  auto* parts = new Parts{raw.format, raw.dictionary ? raw.dictionary->format : "", raw.metadata};
  parts->entries = live({.format = parts->entryFormat.c_str()});
  parts->column = live({.format = parts->format.c_str(),
                        .name = "x",
                        .metadata = raw.metadata.empty() ? nullptr : parts->metadata.data(),
                        .flags = raw.ordered ? ARROW_FLAG_DICTIONARY_ORDERED : 0,
                        .dictionary = raw.dictionary ? &parts->entries : nullptr});
  parts->child = &parts->column;
  ArrowSchema schema{.format = "+s", .n_children = 1, .children = &parts->child};
  schema.private_data = parts;
  schema.release = [](ArrowSchema* self) {
    delete static_cast<Parts*>(self->private_data);
    self->release = nullptr;
  };
  return Owned<ArrowSchema>(&schema);
}

inline Owned<ArrowArray> exportBatch(const RawArray& raw, int64_t rows, int64_t offset = 0) {
  std::vector<Owned<ArrowArray>> columns;
  columns.push_back(exportArray(raw));
  Owned<ArrowArray> batch = arrowBatch(rows, std::move(columns));
  batch->offset = offset;
  return batch;
}

/// One column, with a batch for each chunk. It has the type that its format implies, or `type`.
inline std::shared_ptr<ArrowSource> sourceOf(const std::vector<RawArray>& chunks,
                                             const std::optional<Type>& type = {}) {
  std::vector<Owned<ArrowArray>> batches;
  batches.reserve(chunks.size());
  for (const RawArray& chunk : chunks) batches.push_back(exportBatch(chunk, chunk.length));
  return std::make_shared<ArrowSource>(
      exportSchema(chunks.front()), std::move(batches),
      type ? std::vector<Field>{{"x", *type}} : std::vector<Field>{});
}

inline ColumnPtr loadFirst(Table& table, const LoadObserver& observer = {}) {
  static ThreadPool pool(4);
  table.load(std::vector<size_t>{0}, pool, StopToken(), observer);
  return table.column(0);
}

inline ColumnPtr loadFirst(std::shared_ptr<ColumnSource> source) {
  Table table("t", std::move(source));
  return loadFirst(table);
}

/// The rows as text, with commas between them.
inline std::string textOf(const Column& column) {
  std::string text;
  for (uint64_t row = 0; row < column.rows(); ++row) {
    text += (row == 0 ? "" : ",") + toString(column.at(row), column.type());
  }
  return text;
}

}  // namespace kiln::test

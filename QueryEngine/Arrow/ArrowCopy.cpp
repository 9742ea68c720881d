#include "QueryEngine/Arrow/ArrowCopy.h"

#include <span>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowView.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): arrays nest.

namespace kiln {
namespace {

struct Copying {
  ReadBuffer read;
  std::optional<ReadBuffer> copyAway;
};

/// Copies some rows of one array and, through others of its kind, those beneath it.
class ArrayCopy {
 public:
  /// Bitmaps are cut at whole bytes. A nested array other than a struct is not cut at all.
  ArrayCopy(const ArrowArrayView& view, const Copying& how, int64_t first, int64_t length)
      : view_(view),
        how_(how),
        length_(length),
        isStruct_(view.storage_type == NANOARROW_TYPE_STRUCT),
        skip_(isStruct_ || view.n_children == 0 ? (view.offset + first) / 8 * 8 : 0),
        rows_(view.offset + first + length - skip_) {}

  Owned<ArrowArray> run() {
    for (int i = 0; i < NANOARROW_MAX_FIXED_BUFFERS; ++i) copyBuffer(i);
    if (view_.variadic_buffers != nullptr) copyViewedBytes();
    for (const ArrowArrayView* child : std::span(view_.children, view_.n_children)) {
      parts_.children.push_back(isStruct_ ? ArrayCopy(*child, how_, skip_, rows_).run()
                                          : whole(*child));
    }
    if (view_.dictionary != nullptr) parts_.dictionary = whole(*view_.dictionary);
    const bool countHolds = length_ == view_.length || view_.null_count == 0;
    Owned<ArrowArray> copy =
        arrowArray(length_, countHolds ? view_.null_count : -1, std::move(parts_));
    copy->offset = rows_ - length_;
    return copy;
  }

 private:
  Owned<ArrowArray> whole(const ArrowArrayView& view) const {
    return ArrayCopy(view, how_, 0, view.length).run();
  }

  void copyBuffer(int i) {
    const ArrowBufferType kind = view_.layout.buffer_type[i];
    const int64_t bits = view_.layout.element_size_bits[i];
    const void* from = view_.buffer_views[i].data.data;
    if (kind == NANOARROW_BUFFER_TYPE_VALIDITY && from == nullptr) {
      parts_.add(nullptr);
    } else if (kind == NANOARROW_BUFFER_TYPE_DATA_OFFSET) {
      void* offsets = add(from, skip_ * bits / 8, rows_ == 0 ? 0 : (rows_ + 1) * bits / 8);
      if (view_.n_children > 0) return;
      bits == 32 ? copyText(static_cast<int32_t*>(offsets))
                 : copyText(static_cast<int64_t*>(offsets));
    } else if (bits != 0) {
      add(from, skip_ * bits / 8, (rows_ * bits + 7) / 8);
    }
  }

  template <typename Offset>
  void copyText(Offset* offsets) {
    if (how_.copyAway) {  // The offsets cannot be moved, so the bytes before the first come too.
      const auto* const own = static_cast<const Offset*>(view_.buffer_views[1].data.data);
      const auto end = rows_ == 0 ? nullptr : how_.read(own + skip_ + rows_, sizeof(Offset));
      add(view_.buffer_views[2].data.data, 0, end ? *static_cast<const Offset*>(end.get()) : 0);
      return;
    }
    if (rows_ == 0) offsets[0] = 0;
    const Offset start = offsets[0];
    for (Offset& offset : std::span(offsets, rows_ + 1)) {
      if (start < 0 || offset < start) throw InputError("its offsets are not in order");
      offset -= start;
    }
    add(view_.buffer_views[2].data.data, start, offsets[rows_]);
  }

  /// Producers disagree on whether the sizes are on the device, and `read` serves both.
  void copyViewedBytes() {
    const auto sizes =
        how_.read(view_.variadic_buffer_sizes, view_.n_variadic_buffers * sizeof(int64_t));
    for (int32_t i = 0; i < view_.n_variadic_buffers; ++i) {
      add(view_.variadic_buffers[i], 0, static_cast<const int64_t*>(sizes.get())[i]);
    }
    parts_.add(sizes);
  }

  void* add(const void* from, int64_t start, int64_t bytes) {
    if (bytes < 0 || (bytes > 0 && from == nullptr)) throw InputError("its array lacks a buffer");
    const char* first = bytes == 0 ? nullptr : static_cast<const char*>(from) + start;
    return parts_.add(how_.copyAway.value_or(how_.read)(first, bytes));
  }

  const ArrowArrayView& view_;
  const Copying& how_;
  int64_t length_;
  bool isStruct_;
  int64_t skip_;  ///< Rows at the start of each buffer that are left out.
  int64_t rows_;  ///< Those that follow.
  ArrayParts parts_;
};

uint64_t bytesIn(const ArrowArrayView& view) {
  uint64_t bytes = view.dictionary != nullptr ? bytesIn(*view.dictionary) : 0;
  for (const ArrowBufferView& buffer : view.buffer_views) {
    bytes += std::max<int64_t>(buffer.size_bytes, 0);
  }
  for (int32_t i = 0; i < view.n_variadic_buffers; ++i) bytes += view.variadic_buffer_sizes[i];
  for (const ArrowArrayView* child : std::span(view.children, view.n_children)) {
    bytes += bytesIn(*child);
  }
  return bytes;
}

}  // namespace

uint64_t bytesOf(const ArrowSchema& schema, const ArrowArray& batch) {
  return bytesIn(*ArrowView(schema, &batch));
}

Owned<ArrowArray> copyBatch(const ArrowSchema& schema, const ArrowArray& batch, ReadBuffer read,
                            std::optional<ReadBuffer> copyAway) {
  const Copying how{read, copyAway};
  const std::vector<Field> fields = arrowFields(schema);
  // The struct is copied as if it had no columns, so that a fault in one can name it.
  ArrowSchema bareSchema = schema;
  ArrowArray bare = batch;
  bareSchema.n_children = bare.n_children = 0;
  const ArrowView bareView(bareSchema, &bare, NANOARROW_VALIDATION_LEVEL_MINIMAL);
  const auto rows =
      std::make_shared<Owned<ArrowArray>>(ArrayCopy(*bareView, how, 0, batch.length).run());
  if (batch.n_children != schema.n_children || (!fields.empty() && batch.children == nullptr)) {
    throw InputError("it lacks the columns that its schema has");
  }
  const int64_t offset = (*rows)->offset;
  ArrayParts parts{{(*rows)->buffers[0]}, {rows}};
  for (size_t i = 0; i < fields.size(); ++i) {
    try {
      const ArrowView column(*schema.children[i], batch.children[i],
                             NANOARROW_VALIDATION_LEVEL_MINIMAL);
      if (column->length < batch.offset + batch.length) {
        throw InputError("its array is shorter than its batch");
      }
      parts.children.push_back(
          ArrayCopy(*column, how, batch.offset - offset, offset + batch.length).run());
    } catch (const InputError& error) {
      throw InputError(concat("column \"", fields[i].name, "\": ", error.what()));
    }
  }
  Owned<ArrowArray> copy = arrowArray(batch.length, batch.null_count, std::move(parts));
  copy->offset = offset;
  return copy;
}

void mapStrings(const ArrowSchema& field, ArrowArray& strings,
                FunctionRef<std::string(std::string_view)> change) {
  const ArrowView view(field, &strings);
  Owned<ArrowArray> changed;
  checkArrow(ArrowArrayInitFromSchema(changed.get(), &field, nullptr));
  checkArrow(ArrowArrayStartAppending(changed.get()));
  for (int64_t row = 0; row < strings.length; ++row) {
    const std::string text = change(textOf(ArrowArrayViewGetStringUnsafe(&*view, row)));
    checkArrow(ArrowArrayAppendString(changed.get(), {text.data(), std::ssize(text)}));
  }
  checkArrow(ArrowArrayFinishBuildingDefault(changed.get(), nullptr));
  strings.release(&strings);
  strings = changed.release();
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)

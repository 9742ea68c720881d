#include "QueryEngine/DuckDb/ArrowStream.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <deque>
#include <span>
#include <utility>

#include "QueryEngine/DuckDb/NestedDictionaries.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

struct StreamState {
  std::function<Owned<ArrowSchema>()> schema;
  std::function<Owned<ArrowArray>()> next;
  std::string error;

  static StreamState& of(ArrowArrayStream* stream) {
    return *static_cast<StreamState*>(stream->private_data);
  }

  template <typename Struct>
  int fill(Struct* out, const std::function<Owned<Struct>()>& produce) {
    try {
      *out = produce().release();
      return 0;
    } catch (const std::exception& failure) {
      error = failure.what();
      return dynamic_cast<const OutOfMemoryError*>(&failure) != nullptr ? ENOMEM : EIO;
    }
  }
};

/// A schema that borrows all but the names of its columns from another.
struct NumberedSchema {
  std::shared_ptr<const ArrowRows> original;
  std::vector<std::string> names;
  std::vector<ArrowSchema> columns;
  std::vector<ArrowSchema*> pointers;
};

Owned<ArrowSchema> numberColumns(const std::shared_ptr<const ArrowRows>& rows) {
  const auto count = static_cast<size_t>(rows->schema->n_children);
  auto state = std::make_unique<NumberedSchema>(NumberedSchema{.original = rows});
  state->names.resize(count);
  state->columns.resize(count);
  for (size_t i = 0; i < count; ++i) {
    state->names[i] = concat('c', i);
    state->columns[i] = *rows->schema->children[i];
    state->columns[i].name = state->names[i].c_str();
    state->columns[i].release = [](ArrowSchema* column) { column->release = nullptr; };
    state->pointers.push_back(&state->columns[i]);
  }
  ArrowSchema schema = *rows->schema;
  schema.children = state->pointers.data();
  schema.private_data = state.release();
  schema.release = [](ArrowSchema* self) {
    delete static_cast<NumberedSchema*>(self->private_data);
    self->release = nullptr;
  };
  return Owned<ArrowSchema>(&schema);
}

/// DuckDB's ingestion ties a batch's life to its first column alone. If that one is converted and
/// not borrowed, it releases the batch and then reads the others, so the stream must keep it.
Owned<ArrowArray> lend(ArrowArray batch) {
  batch.release = [](ArrowArray* self) { self->release = nullptr; };
  return Owned<ArrowArray>(&batch);
}

bool hasDictionaryWithNulls(const ArrowArray& batch) {
  return std::ranges::any_of(std::span(batch.children, static_cast<size_t>(batch.n_children)),
                             [](const ArrowArray* column) {
                               return column->dictionary != nullptr && column->null_count != 0;
                             });
}

int64_t countNulls(const ArrowArray& array) {
  if (array.buffers[0] == nullptr) return 0;
  int64_t nulls = 0;
  forEachClearBit(array.buffers[0], array.offset, array.length, [&](uint64_t) { ++nulls; });
  return nulls;
}

/// Hands out batches for ingestion. DuckDB 1.5.1 copies the validity of a dictionary array into a
/// mask of 2,048 rows however long the array is, and takes an unknown count of its NULLs for none.
/// So a batch with one goes in slices that are counted.
class BatchLender {
 public:
  explicit BatchLender(std::shared_ptr<const ArrowRows> rows) : rows_(std::move(rows)) {}

  /// Empty at the end.
  Owned<ArrowArray> next() {
    constexpr int64_t kMaskRows = 2048;
    if (position_ == rows_->batches.size()) return {};
    ArrowArray batch = *rows_->batches[position_];
    if (batch.length == 0 || !hasDictionaryWithNulls(batch)) {
      ++position_;
      return lend(batch);
    }
    const int64_t first = batch.offset + done_;
    const int64_t length = std::min(kMaskRows, batch.length - done_);
    done_ = (done_ + length) % batch.length;
    if (done_ == 0) ++position_;

    std::vector<ArrowArray*>& children = children_.emplace_back();
    for (const ArrowArray* whole : std::span(batch.children, batch.n_children)) {
      ArrowArray& column = columns_.emplace_back(*whole);
      column.offset += first;
      column.length = length;
      if (column.null_count != 0) {
        column.null_count = column.dictionary != nullptr ? countNulls(column) : -1;
      }
      children.push_back(&column);
    }
    batch.offset = 0;
    batch.length = length;
    batch.children = children.data();
    return lend(batch);
  }

 private:
  std::shared_ptr<const ArrowRows> rows_;
  size_t position_ = 0;
  int64_t done_ = 0;  ///< Rows of the batch at `position_`.
  std::deque<ArrowArray> columns_;
  std::deque<std::vector<ArrowArray*>> children_;
};

std::string_view metadataValue(const char* metadata, std::string_view key) {
  if (metadata == nullptr) return "";
  const auto readLength = [&metadata] {
    int32_t length = 0;
    std::memcpy(&length, metadata, sizeof length);
    metadata += sizeof length;
    return static_cast<size_t>(length);
  };
  const auto readText = [&] {
    const size_t length = readLength();
    return std::string_view(std::exchange(metadata, metadata + length), length);
  };
  for (size_t pairs = readLength(); pairs > 0; --pairs) {
    const std::string_view name = readText();
    const std::string_view value = readText();
    if (name == key) return value;
  }
  return "";
}

std::string extensionTypeName(const ArrowSchema& column) {
  const std::string_view extension = metadataValue(column.metadata, "ARROW:extension:name");
  if (extension == "arrow.bool8") return "BOOLEAN";
  if (extension == "arrow.uuid") return "UUID";
  if (extension == "arrow.json") return "JSON";
  if (extension != "arrow.opaque") return "";

  static constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOpaque{
      {{"\"hugeint\"", "HUGEINT"},
       {"\"uhugeint\"", "UHUGEINT"},
       {"\"time_tz\"", "TIME WITH TIME ZONE"},
       {"\"bit\"", "BIT"},
       {"\"bignum\"", "BIGNUM"}}};
  const std::string_view details = metadataValue(column.metadata, "ARROW:extension:metadata");
  for (const auto& [tag, name] : kOpaque) {
    if (details.find(tag) != std::string_view::npos) return std::string(name);
  }
  return "";
}

std::string enumTypeName(const ArrowSchema& labels, const ArrowArray* values) {
  if (values == nullptr || std::string_view(labels.format) != "u") return "ENUM";
  const auto* offsets = static_cast<const int32_t*>(values->buffers[1]);
  const auto* bytes = static_cast<const char*>(values->buffers[2]);
  std::string name = "ENUM(";
  for (int64_t i = 0; i < values->length; ++i) {
    const std::string_view label(bytes + offsets[i], bytes + offsets[i + 1]);
    name += concat(i == 0 ? "" : ", ", quoteString(label));
  }
  return name + ')';
}

// NOLINTNEXTLINE(misc-no-recursion)
std::string nestedTypeName(const ArrowSchema& column) {
  const std::string_view format = column.format;
  const std::span children(column.children, static_cast<size_t>(column.n_children));
  const auto plain = [](const ArrowSchema* child) { return sqlTypeName(*child, nullptr); };
  const auto named = [&](const ArrowSchema* child) {
    return concat(child->name, ' ', plain(child));
  };
  if (format == "+s") return concat("STRUCT(", join(children, ", ", named), ')');
  if (format.starts_with("+u")) return concat("UNION(", join(children, ", ", named), ')');
  if (format == "+m") {
    return concat("MAP(", join(std::span(children[0]->children, 2), ", ", plain), ')');
  }
  return concat(plain(children[0]), '[', format.starts_with("+w:") ? format.substr(3) : "", ']');
}

}  // namespace

Owned<ArrowArrayStream> makeStream(std::function<Owned<ArrowSchema>()> schema,
                                   std::function<Owned<ArrowArray>()> next) {
  ArrowArrayStream stream{
      .get_schema =
          [](ArrowArrayStream* self, ArrowSchema* out) {
            return StreamState::of(self).fill(out, StreamState::of(self).schema);
          },
      .get_next =
          [](ArrowArrayStream* self, ArrowArray* out) {
            return StreamState::of(self).fill(out, StreamState::of(self).next);
          },
      .get_last_error = [](ArrowArrayStream* self) { return StreamState::of(self).error.c_str(); },
      .release =
          [](ArrowArrayStream* self) {
            delete &StreamState::of(self);
            self->release = nullptr;
          },
      .private_data = new StreamState{std::move(schema), std::move(next)}};
  return Owned<ArrowArrayStream>(&stream);
}

Owned<ArrowArrayStream> streamWithNumberedColumns(ArrowRows rows, const StopToken& stop) {
  const auto shared = std::make_shared<ArrowRows>(withoutNestedDictionaries(std::move(rows)));
  return makeStream([shared] { return numberColumns(shared); },
                    [batches = std::make_shared<BatchLender>(shared), &stop] {
                      return stop.requested() ? Owned<ArrowArray>() : batches->next();
                    });
}

// NOLINTNEXTLINE(misc-no-recursion)
std::string sqlTypeName(const ArrowSchema& column, const ArrowArray* values) {
  if (std::string name = extensionTypeName(column); !name.empty()) return name;
  if (column.dictionary != nullptr) {
    return enumTypeName(*column.dictionary, values != nullptr ? values->dictionary : nullptr);
  }
  const std::string_view format = column.format;
  if (format.starts_with('+')) return nestedTypeName(column);
  if (format.starts_with("d:")) {
    const size_t scaleEnd = format.find(',', format.find(',') + 1);
    return concat("DECIMAL(", format.substr(0, scaleEnd).substr(2), ')');
  }
  if (format.starts_with("ts") && !format.ends_with(':')) return "TIMESTAMP WITH TIME ZONE";

  static constexpr std::array<std::pair<std::string_view, std::string_view>, 23> kPlain{
      {{"n", "\"NULL\""},        {"b", "BOOLEAN"},         {"c", "TINYINT"},
       {"s", "SMALLINT"},        {"i", "INTEGER"},         {"l", "BIGINT"},
       {"C", "UTINYINT"},        {"S", "USMALLINT"},       {"I", "UINTEGER"},
       {"L", "UBIGINT"},         {"f", "FLOAT"},           {"g", "DOUBLE"},
       {"u", "VARCHAR"},         {"U", "VARCHAR"},         {"vu", "VARCHAR"},
       {"tdD", "DATE"},          {"ttu", "TIME"},          {"ttn", "TIME_NS"},
       {"tss:", "TIMESTAMP_S"},  {"tsm:", "TIMESTAMP_MS"}, {"tsu:", "TIMESTAMP"},
       {"tsn:", "TIMESTAMP_NS"}, {"tin", "INTERVAL"}}};
  for (const auto& [code, name] : kPlain) {
    if (format == code) return std::string(name);
  }
  return "BLOB";
}

}  // namespace kiln

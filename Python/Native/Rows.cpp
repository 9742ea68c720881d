#include "Python/Native/Rows.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <span>

#include "kiln/detail/Tables.h"

namespace kiln::python {
namespace {

/// Copies the structs of a schema or an array, but not the buffers, which `owner` keeps alive.
template <typename Struct>
// NOLINTNEXTLINE(misc-no-recursion): types nest.
Owned<Struct> shared(const Struct& original, const std::shared_ptr<const void>& owner) {
  struct Parts {
    std::shared_ptr<const void> owner;
    std::deque<Owned<Struct>> inner;
    std::vector<Struct*> children;
  };
  auto parts = std::make_unique<Parts>(owner);
  Struct copy = original;
  for (const Struct* child : std::span(original.children, original.n_children))
    parts->children.push_back(parts->inner.emplace_back(shared(*child, owner)).get());
  copy.children = parts->children.data();
  if (original.dictionary != nullptr)
    copy.dictionary = parts->inner.emplace_back(shared(*original.dictionary, owner)).get();
  copy.private_data = parts.release();
  copy.release = [](Struct* self) {
    delete static_cast<Parts*>(self->private_data);
    self->release = nullptr;
  };
  return Owned<Struct>(&copy);
}

/// `toArrowStream` changes the values of these extension types in place, so they are copied.
// NOLINTNEXTLINE(misc-no-recursion)
void copyWhatChanges(const ArrowSchema& schema, ArrowArray& array) {
  for (int64_t i = 0; i < schema.n_children; ++i)
    copyWhatChanges(*schema.children[i], *array.children[i]);
  const std::string metadata = metadataOf(schema);
  const bool isFlag = metadata.find("arrow.bool8") != std::string::npos;
  if (!isFlag && metadata.find("\"interval\"") == std::string::npos) return;
  struct Copy {
    Owned<ArrowArray> original;
    std::vector<char> values;
    std::array<const void*, 2> buffers;
  };
  const auto* first = static_cast<const char*>(array.buffers[1]);
  const auto copy = std::make_shared<Copy>();
  copy->values.assign(first, first + (array.offset + array.length) * (isFlag ? 1 : 16));
  copy->buffers = {array.buffers[0], copy->values.data()};
  copy->original = Owned(&array);
  array = shared(*copy->original, copy).release();
  array.buffers = copy->buffers.data();
}

}  // namespace

Rows::Rows(Result result, std::stop_source stop, nb::object onWait)
    : more_(std::move(result.more)), stop_(std::move(stop)) {
  if (more_) onWait_ = std::move(onWait);
  for (Owned<ArrowArray>& batch : std::exchange(result.batches, {})) add(std::move(batch));
  facts_ = std::make_shared<Result>(std::move(result));
}

Rows::~Rows() { close(); }

Rows Rows::status(bool counts, int64_t rowsChanged) {
  struct Parts {
    int64_t count;
    std::array<const void*, 2> buffers{nullptr, &count};
  };
  const auto parts = std::make_shared<Parts>(rowsChanged);
  ArrowSchema field{.format = counts ? "l" : "b",
                    .name = counts ? "Count" : "Success",
                    .flags = ARROW_FLAG_NULLABLE};
  ArrowArray column{.length = 1, .n_buffers = 2, .buffers = parts->buffers.data()};
  ArrowSchema* fields = &field;
  ArrowArray* columns = &column;
  Result result{
      .schema = shared(
          ArrowSchema{.format = "+s", .name = "", .n_children = 1, .children = &fields}, nullptr),
      .typeNames = {counts ? "BIGINT" : "BOOLEAN"},
      .rowsChanged = rowsChanged};
  if (counts && rowsChanged >= 0) {
    result.batches.push_back(shared(ArrowArray{.length = 1,
                                               .n_buffers = 1,
                                               .n_children = 1,
                                               .buffers = parts->buffers.data(),
                                               .children = &columns},
                                    parts));
  }
  return Rows(std::move(result));
}

void Rows::add(Owned<ArrowArray> batch) {
  const int64_t rows = batch->length;
  if (rows == 0) return;
  pieces_.push_back({std::make_shared<Owned<ArrowArray>>(std::move(batch)), 0, rows});
  size_ += rows;
}

int64_t Rows::await(int64_t count) {
  if (count < 0) count = INT64_MAX;
  if (isComputing_) throw InputError("Another thread is reading these rows");
  if (more_ && size_ < count) {
    std::vector<Owned<ArrowArray>> batches;
    std::exception_ptr failure;
    isComputing_ = true;
    try {
      const auto compute = [&, more = more_, rows = size_](const std::stop_token&) mutable {
        const std::shared_ptr<MoreRows> last = std::move(more);  // It must go without the GIL.
        while (rows < count && batches.emplace_back(last->next())) rows += batches.back()->length;
      };
      runInterruptibly(compute, nb::object(onWait_), stop_);
    } catch (...) {
      failure = std::current_exception();
    }
    isComputing_ = false;
    for (Owned<ArrowArray>& batch : batches) {
      if (batch) add(std::move(batch));
    }
    if (failure) std::rethrow_exception(failure);
    if (size_ < count) {
      more_ = nullptr;
      onWait_.reset();
    }
  }
  if (isClosed_) throw InputError("Connection Error: The connection of these rows is closed");
  return std::min(count, size_);
}

void Rows::close() {
  isClosed_ = true;
  onWait_.reset();
  pieces_.clear();
  size_ = 0;
  if (!more_) return;
  stop_.request_stop();
  std::shared_ptr<MoreRows> more = std::move(more_);
  const nb::gil_scoped_release unlocked;  // It waits for threads, which may need the GIL.
  more = nullptr;
}

Rows Rows::peek(int64_t count) {
  Rows next;
  next.facts_ = facts_;
  next.size_ = await(count);
  for (int64_t left = next.size_; left > 0; left -= next.pieces_.back().rows) {
    Piece& piece = next.pieces_.emplace_back(pieces_[next.pieces_.size()]);
    piece.rows = std::min(piece.rows, left);
  }
  return next;
}

void Rows::skip(int64_t count) {
  for (int64_t left = await(count); left > 0;) {
    Piece& piece = pieces_.front();
    const int64_t rows = std::min(piece.rows, left);
    piece.first += rows;
    piece.rows -= rows;
    size_ -= rows;
    left -= rows;
    if (piece.rows == 0) pieces_.pop_front();
  }
}

nb::object Rows::valueAt(const ValueAt& read, const Piece& piece, size_t column,
                         int64_t row) const {
  constexpr int64_t kRowsBetweenSignals = 1 << 14;
  if ((row + 1) % kRowsBetweenSignals == 0 && PyErr_CheckSignals() != 0) throw nb::python_error();
  try {
    return read(*(*piece.batch)->children[column], piece.first + row);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
    nb::module_::import_("kiln._scalars")
        .attr("refuse")("Python", facts_->schema->children[column]->name, facts_->typeNames[column],
                        error.value());
    throw;
  }
}

nb::list Rows::tuples(int64_t count) {
  const Rows next = peek(count);  // Python may run another thread while it makes a value.
  const size_t columns = facts_->typeNames.size();
  if (readers_.empty()) {
    std::vector<ValueAt> readers;
    for (size_t i = 0; i < columns; ++i)
      readers.push_back(valuesOf(*facts_->schema->children[i], false));
    if (readers_.empty()) readers_ = std::move(readers);
  }
  nb::list tuples;
  for (const Piece& piece : next.pieces_) {
    for (int64_t row = 0; row < piece.rows; ++row) {
      const nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(columns)));
      for (size_t i = 0; i < columns; ++i) {
        PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i),
                        valueAt(readers_[i], piece, i, row).release().ptr());
      }
      tuples.append(tuple);
    }
  }
  skip(next.size_);
  return tuples;
}

nb::list Rows::values(size_t column, bool isForShow) const {
  if (column >= facts_->typeNames.size()) throw nb::index_error("There is no such column");
  const ValueAt read = valuesOf(*facts_->schema->children[column], isForShow);
  nb::list values;
  for (const Piece& piece : std::deque(pieces_)) {
    for (int64_t row = 0; row < piece.rows; ++row) values.append(valueAt(read, piece, column, row));
  }
  return values;
}

Result Rows::lend(bool forChanging) const {
  if (!facts_->schema) return {};
  Result lent{.schema = shared(*facts_->schema, facts_)};
  for (size_t i = 0; forChanging && i < facts_->typeNames.size(); ++i) {
    if (facts_->typeNames[i] == "INTERVAL") lent.schema->children[i]->metadata = nullptr;
  }
  for (const Piece& piece : pieces_) {
    Owned<ArrowArray>& batch = lent.batches.emplace_back(shared(**piece.batch, piece.batch));
    if (piece.rows < batch->length) {  // Libraries refuse a batch with an offset of its own.
      for (ArrowArray* column : std::span(batch->children, batch->n_children)) {
        column->offset += piece.first;
        column->length = piece.rows;
        if (column->null_count != 0) column->null_count = -1;
      }
      batch->length = piece.rows;
    }
    if (forChanging) copyWhatChanges(*lent.schema, *batch.get());
  }
  return lent;
}

Owned<ArrowArrayStream> Rows::stream() const { return toArrowStream(lend(true)); }

SessionTable Rows::table() const {
  Result lent = lend(false);
  lent.typeNames = facts_->typeNames;
  return detail::tableOf(std::move(lent));
}

void bindRows(nb::module_& module) {
  const auto fact = [](auto member) {
    return [member](const Rows& self) { return self.facts().*member; };
  };
  nb::class_<Rows>(module, "Rows", nb::is_weak_referenceable())
      .def_static("status", Rows::status)
      .def_prop_ro("names",
                   [](const Rows& self) {
                     std::vector<std::string> names(self.facts().typeNames.size());
                     for (size_t i = 0; i < names.size(); ++i)
                       names[i] = self.facts().schema->children[i]->name;
                     return names;
                   })
      .def_prop_ro("types", fact(&Result::typeNames))
      .def_prop_ro("rows_changed", fact(&Result::rowsChanged))
      .def_prop_ro("native", fact(&Result::native))
      .def_prop_ro("fallback_reason", fact(&Result::fallbackReason))
      .def_prop_ro("delegated", fact(&Result::delegated))
      .def_prop_ro("notice", fact(&Result::notice))
      .def_prop_ro("load_ms", fact(&Result::loadMs))
      .def_prop_ro("compile_ms", fact(&Result::compileMs))
      .def_prop_ro("size", &Rows::size)
      .def_prop_ro("is_computing", &Rows::isComputing)
      .def("peek", &Rows::peek)
      .def("skip", &Rows::skip)
      .def("tuples", &Rows::tuples)
      .def("close", &Rows::close)
      .def("values", &Rows::values)
      .def("stream", [](const Rows& self) { return toCapsule(self.stream()); })
      .def("table", &Rows::table);
}

}  // namespace kiln::python

#include "QueryEngine/Storage/Table.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "QueryEngine/Storage/ColumnBuilder.h"
#include "QueryEngine/Storage/ColumnExtension.h"
#include "QueryEngine/Storage/HeadSource.h"
#include "QueryEngine/Storage/OnDevice/ArrowColumns.h"
#include "QueryEngine/Storage/SegmentSource.h"
#include "QueryEngine/Storage/SourceScan.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

struct Source {
  std::shared_ptr<ColumnSource> source;
  std::optional<uint64_t> rows;  ///< Once a load has counted them.
};

struct Loaded {
  ColumnPtr column;
  size_t sources = 0;  ///< How many of the table's sources it holds the rows of.

  const DeviceColumn* onDevice() const { return dynamic_cast<const DeviceColumn*>(column.get()); }
  const EncodedColumn* encoded() const {
    return onDevice() != nullptr ? &onDevice()->onHost()
                                 : dynamic_cast<const EncodedColumn*>(column.get());
  }

  /// Whether its rows were only on another device than this, which has failed.
  bool isLost(const ComputeDevice* device) const {
    try {
      if (onDevice() != nullptr && !onDevice()->wasBuiltOn(device)) encoded();
      return false;
    } catch (const DeviceError&) {
      return true;
    }
  }
};

/// A table's rows are those of its sources, in order.
struct Contents {
  std::vector<Source> sources;
  std::vector<Loaded> columns;

  bool isLoaded(size_t field) const { return columns[field].sources == sources.size(); }
  bool isCounted() const { return sources.back().rows.has_value(); }
};

/// One call's work, on a copy of the contents, so that a failure leaves the table as it was.
class Load {
 public:
  Load(const std::string& table, Contents contents, std::vector<size_t> fields,
       const LoadContext& workers, const LoadObserver& observer)
      : contents_(std::move(contents)),
        fields_(std::move(fields)),
        workers_(workers),
        observer_(observer),
        progress_{.table = table},
        segments_(contents_.columns.size()) {}

  Contents run() && {
    try {
      loadAll();
    } catch (...) {
      finish();
      throw;
    }
    finish();
    return std::move(contents_);
  }

 private:
  void loadAll() {
    for (const size_t field : fields_) {
      if (contents_.columns[field].isLost(workers_.device)) contents_.columns[field] = {};
    }
    progress_.rowsTotal = rowsToRead();
    Source& first = contents_.sources.front();
    auto* direct = dynamic_cast<SegmentSource*>(first.source.get());
    if (direct != nullptr && contents_.sources.size() == 1) {
      const std::vector<ColumnPtr> columns =
          direct->load(progress_.table, fields_, workers_, [this](uint64_t rows) { report(rows); });
      for (size_t i = 0; i < fields_.size(); ++i) contents_.columns[fields_[i]] = {columns[i], 1};
      first.rows = direct->rows();
      return;
    }
    if (contents_.sources.size() == 1)
      takeFromDevice(loadArrowOnDevice(*first.source, fields_, workers_));
    for (size_t source = 0; source < contents_.sources.size(); ++source) {
      if (mustRead(source)) read(source);
    }
    const std::vector<Field>& schema = contents_.sources.front().source->schema();
    for (const size_t field : fields_) {
      Loaded& loaded = contents_.columns[field];
      std::vector<Segment> read = std::move(segments_[field]);
      const EncodedColumn* older = loaded.encoded();
      loaded = {older != nullptr ? extendColumn(loaded.column, *older, std::move(read), workers_)
                                 : buildColumn(schema[field].type, std::move(read), workers_),
                contents_.sources.size()};
    }
  }

  /// @param columns  For each of the fields, or null.
  void takeFromDevice(const std::vector<ColumnPtr>& columns) {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!columns[i]) continue;
      contents_.columns[fields_[i]] = {columns[i], 1};
      contents_.sources[0].rows = columns[i]->rows();
    }
    std::erase_if(fields_, [&](size_t field) { return contents_.isLoaded(field); });
    if (fields_.empty() && !columns.empty()) report(progress_.rowsTotal);
  }

  std::vector<size_t> fieldsLacking(size_t source) const {
    std::vector<size_t> lacking;
    std::ranges::copy_if(fields_, std::back_inserter(lacking),
                         [&](size_t field) { return contents_.columns[field].sources <= source; });
    return lacking;
  }

  bool mustRead(size_t source) const {
    return !contents_.sources[source].rows || !fieldsLacking(source).empty();
  }

  /// 0 when unknown.
  uint64_t rowsToRead() const {
    uint64_t total = 0;
    for (size_t i = 0; i < contents_.sources.size(); ++i) {
      if (!mustRead(i)) continue;
      const Source& source = contents_.sources[i];
      const std::optional<uint64_t> rows = source.rows ? source.rows : source.source->rows();
      if (!rows) return 0;
      total += *rows;
    }
    return total;
  }

  void read(size_t index) {
    Source& source = contents_.sources[index];
    KILN_CHECK(source.source != nullptr);
    const std::vector<size_t> fields = fieldsLacking(index);
    ScannedColumns scanned = scanSource(progress_.table, *source.source, fields, workers_,
                                        [this](uint64_t rows) { report(rows); });
    if (source.rows && *source.rows != scanned.rows) {
      throw InputError(concat("Table \"", progress_.table, "\" changed while in use: it had ",
                              *source.rows, " rows, and now has ", scanned.rows));
    }
    source.rows = scanned.rows;
    for (size_t i = 0; i < fields.size(); ++i) {
      std::ranges::move(scanned.segments[i], std::back_inserter(segments_[fields[i]]));
    }
  }

  void report(uint64_t rows) {
    progress_.rowsDone += rows;
    if (observer_) observer_(progress_);
  }

  void finish() {
    progress_.finished = true;
    if (observer_) observer_(progress_);
  }

  Contents contents_;
  std::vector<size_t> fields_;
  const LoadContext& workers_;
  const LoadObserver& observer_;
  LoadProgress progress_;
  std::vector<std::vector<Segment>> segments_;  ///< By field.
};

}  // namespace

struct Table::State {
  std::string name;
  std::vector<Field> schema;
  bool isBrief = false;
  /// Shared by all versions of a table, since they share sources.
  std::shared_ptr<std::timed_mutex> loading = std::make_shared<std::timed_mutex>();

  /// In its place, one for each field of a source that loads them apart.
  std::deque<std::timed_mutex> loadingField;

  std::mutex mutex;
  std::shared_ptr<const Contents> contents;
  std::map<uint64_t, TablePtr> heads;
  std::atomic<bool> isRetired = false;
  std::atomic<bool> isWorthKeeping = false;

  std::shared_ptr<const Contents> snapshot() {
    const std::scoped_lock lock(mutex);
    return contents;
  }

  /// Gives the right to load some of these fields: those that nobody is loading, or else the first.
  auto claim(const std::set<size_t>& fields, const StopToken& stop) {
    std::pair<std::vector<std::unique_lock<std::timed_mutex>>, std::set<size_t>> claimed;
    auto& [locks, mine] = claimed;
    if (loadingField.empty() || fields.empty()) {
      locks.push_back(lockOrStop(*loading, stop));
      mine = fields;
      return claimed;
    }
    for (const size_t field : fields) {
      if (locks.emplace_back(loadingField[field], std::try_to_lock)) mine.insert(field);
    }
    if (mine.empty())
      locks.push_back(lockOrStop(loadingField[*mine.insert(*fields.begin()).first], stop));
    return claimed;
  }

  Loaded loaded(size_t field) {
    const auto current = snapshot();
    KILN_CHECK(field < schema.size() && current->isLoaded(field));
    return current->columns[field];
  }
};

Table::Table(std::string name, std::shared_ptr<ColumnSource> source, bool isBrief)
    : state_(std::make_unique<State>()) {
  state_->isBrief = isBrief;
  state_->name = std::move(name);
  state_->schema = source->schema();
  if (dynamic_cast<SegmentSource*>(source.get()) != nullptr)
    state_->loadingField.resize(schema().size());
  state_->contents = std::make_shared<const Contents>(
      Contents{{Source{std::move(source)}}, std::vector<Loaded>(state_->schema.size())});
}

Table::Table(std::string name, std::vector<Field> schema, uint64_t rows,
             std::vector<ColumnPtr> columns)
    : state_(std::make_unique<State>()) {
  KILN_CHECK(columns.size() == schema.size());
  state_->name = std::move(name);
  state_->schema = std::move(schema);
  Contents contents{.sources = {Source{.rows = rows}}};
  for (const ColumnPtr& column : columns) contents.columns.push_back({column, column ? 1U : 0U});
  state_->contents = std::make_shared<const Contents>(std::move(contents));
}

Table::~Table() = default;

const std::string& Table::name() const { return state_->name; }

const std::vector<Field>& Table::schema() const { return state_->schema; }

void Table::load(std::span<const size_t> fields, ThreadPool& pool, const StopToken& stop,
                 const LoadObserver& observer, MemoryBudget* budget, ComputeDevice* device) {
  for (const size_t field : fields) {
    KILN_CHECK(field < schema().size());
    if (schema()[field].type.id() != TypeId::Other) continue;
    throw UnsupportedError(concat("Column \"", schema()[field].name, "\" of table \"", name(),
                                  "\" has the type ", schema()[field].type.name(),
                                  ", which Kiln lacks"));
  }
  const auto lacking = [&](const Contents& contents) {
    std::set<size_t> missing;
    for (const size_t field : fields) {
      const bool isLost = contents.sources[0].source && contents.columns[field].isLost(device);
      if (!contents.isLoaded(field) || isLost) missing.insert(field);
    }
    return missing;
  };
  for (auto contents = state_->snapshot(); !contents->isCounted() || !lacking(*contents).empty();
       contents = state_->snapshot()) {
    const auto [locks, mine] = state_->claim(lacking(*contents), stop);
    contents = state_->snapshot();
    std::vector<size_t> missing;
    std::ranges::set_intersection(lacking(*contents), mine, std::back_inserter(missing));
    if (missing.empty() && contents->isCounted()) continue;

    Contents loaded =
        Load(name(), *contents, missing, {pool, stop, budget, device, state_->isBrief}, observer)
            .run();
    const std::scoped_lock lock(state_->mutex);
    std::vector<Loaded> columns = state_->contents->columns;
    for (const size_t field : missing) columns[field] = loaded.columns[field];
    state_->contents =
        std::make_shared<const Contents>(std::move(loaded.sources), std::move(columns));
  }
}

bool Table::isLoaded(size_t field) const { return state_->snapshot()->isLoaded(field); }

ColumnSource* Table::source() const {
  const auto contents = state_->snapshot();
  return contents->sources.size() == 1 ? contents->sources[0].source.get() : nullptr;
}

std::optional<uint64_t> Table::knownRows() const {
  const auto contents = state_->snapshot();
  uint64_t total = 0;
  for (const Source& source : contents->sources) {
    const std::optional<uint64_t> rows = source.rows ? source.rows : source.source->rows();
    if (!rows) return std::nullopt;
    total += *rows;
  }
  return total;
}

std::shared_ptr<Table> Table::head(uint64_t rows) {
  const std::scoped_lock lock(state_->mutex);
  const std::vector<Source>& sources = state_->contents->sources;
  if (!sources[0].source || sources[0].source->readsOnce()) return nullptr;
  if (sources.size() > 1 && sources[0].source->rows().value_or(0) < rows) return nullptr;
  TablePtr& head = state_->heads[rows];
  if (!head) {
    head = std::make_shared<Table>(name(), headOf(sources[0].source, rows));
    head->state_->loading = state_->loading;
  }
  return head;
}

void Table::retire() { state_->isRetired = true; }

bool Table::isRetired() const { return state_->isRetired; }

void Table::noteWorthKeeping() { state_->isWorthKeeping = true; }

bool Table::isWorthKeeping() const { return state_->isWorthKeeping; }

uint64_t Table::rows() const {
  const auto contents = state_->snapshot();
  KILN_CHECK(contents->isCounted());
  uint64_t rows = 0;
  for (const Source& source : contents->sources) rows += source.rows.value_or(0);
  return rows;
}

ColumnPtr Table::column(size_t field) const { return state_->loaded(field).column; }

void Table::evict(ComputeDevice& device) {
  const auto contents = state_->snapshot();
  for (const Loaded& loaded : contents->columns) {
    if (loaded.column) loaded.column->evict(device);
  }
}

std::shared_ptr<Table> Table::appended(std::shared_ptr<ColumnSource> source) const {
  if (!std::ranges::equal(schema(), source->schema(), {}, &Field::type, &Field::type)) {
    const auto describe = [](const std::vector<Field>& fields) {
      return join(fields, ", ", [](const Field& field) { return field.type.name(); });
    };
    throw InputError(concat("Cannot append rows of (", describe(source->schema()), ") to table \"",
                            name(), "\" of (", describe(schema()), ')'));
  }
  Contents contents = *state_->snapshot();
  contents.sources.push_back({std::move(source)});
  auto table = std::make_shared<Table>(name(), contents.sources.front().source);
  table->state_->loading = state_->loading;
  table->state_->loadingField.clear();
  table->state_->contents = std::make_shared<const Contents>(std::move(contents));
  return table;
}

std::shared_ptr<Table> Table::slice(uint64_t begin, uint64_t end) const {
  const auto contents = state_->snapshot();
  std::vector<ColumnPtr> columns(schema().size());
  for (size_t field = 0; field < columns.size(); ++field) {
    if (!contents->isLoaded(field)) continue;
    const EncodedColumn* column = contents->columns[field].encoded();
    if (column == nullptr) throw notSupported("a part of the table ", name());
    columns[field] = column->slice(begin, end);
  }
  return std::make_shared<Table>(name(), schema(), end - begin, std::move(columns));
}

}  // namespace kiln

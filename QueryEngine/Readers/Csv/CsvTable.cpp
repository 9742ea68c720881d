#include "QueryEngine/Readers/Csv/CsvTable.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <map>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Readers/ChainedSource.h"
#include "QueryEngine/Readers/Csv/CsvFile.h"
#include "Shared/Text.h"
#include "Shared/ThreadPool.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kCsvBatchRows = 16'384, kCsvBatchBytes = size_t{1} << 20;

/// The folders of a path that are named key=value, as Hive writes them.
std::map<std::string, std::string> folderValues(const std::filesystem::path& path) {
  std::map<std::string, std::string> values;
  for (const std::string folder : path.parent_path()) {
    const size_t equals = folder.find('=');
    if (equals == 0 || std::ranges::count(folder, '=') != 1) continue;
    std::string value;
    for (size_t i = equals + 1; i < folder.size(); ++i) {
      uint8_t byte = folder[i];
      const char* code = &folder[i + 1];
      const bool isEscape =
          byte == '%' && i + 2 < folder.size() && std::isxdigit(code[1] & 0xFF) != 0;
      if (isEscape && std::from_chars(code, code + 2, byte, 16).ptr != code) i += 2;
      value += static_cast<char>(byte);
    }
    if (validUtf8Bytes(value) < value.size()) throw InputError(folder + " is not UTF-8. Rename it");
    if (lowerCase(value) == "null" || value == "__HIVE_DEFAULT_PARTITION__") value = "NULL";
    values.emplace(folder.substr(0, equals), value);
  }
  return values;
}

/// One column of a batch, in Arrow's layout.
struct CsvColumn {
  explicit CsvColumn(const CsvReading& how) : reading(how), type(how.type()) {}

  /// False if the cell does not fit the type.
  bool append(size_t row, const CsvCell& cell, const CsvDialect& dialect) {
    if (values.size() < (row + 2) * width) values.resize(4 * (row + 64) * width);
    const bool isNull = type.isString()
                            ? cell.text.empty() && (!cell.isQuoted || dialect.quotesNulls)
                            : withoutSpaces(cell.text).empty();
    nulls += isNull ? 1 : 0;
    valid[row / 8] |= (isNull ? 0 : 1) << row % 8;
    if (type.isString()) return put(row + 1, static_cast<int32_t>(bytes.append(cell.text).size()));
    if (isNull) return true;
    if (type.id() == TypeId::Int64 && cell.text[0] > '0' && !cell.isQuoted) {
      int64_t integer = 0;
      const auto [end, error] = std::from_chars(cell.text.begin(), cell.text.end(), integer);
      if (error == std::errc() && end == cell.text.end()) return put(row, integer);
    }

    const CsvValue value = dialect.parse(cell, reading.spelling);
    CsvFit fit = reading.fit;
    fit.add(value);
    if ((fit.types & typeSet(type.id())) == 0 || !fit.isProved() || fit.isDressed) return false;
    const auto integer = static_cast<int64_t>(value.integer);
    const bool isInfinite = integer == INT64_MAX || integer == -INT64_MAX;
    switch (type.id()) {
      case TypeId::Boolean:
        return put(row / 8, static_cast<uint8_t>(values[row / 8] | integer << row % 8));
      case TypeId::Double:
        return put(row, value.real);
      case TypeId::Int128:
      case TypeId::Decimal:
        return value.scale <= type.scale() &&
               put(row, value.integer * powerOfTen(type.scale() - value.scale));
      case TypeId::Date:
        return put(row, static_cast<int32_t>(isInfinite ? integer / INT64_MAX * INT32_MAX
                                                        : integer / 86'400'000'000));
      case TypeId::TimestampNs:
        return put(row, isInfinite ? integer : integer * 1000 + value.nanoseconds);
      default:
        return put(row, integer);
    }
  }

  template <typename Value>
  bool put(size_t index, Value value) {
    std::memcpy(&values[index * sizeof(value)], &value, sizeof(value));
    return true;
  }

  const CsvReading reading;
  const Type type;
  const size_t width = type.isString() ? sizeof(int32_t) : arrowWidth(type);
  std::vector<uint8_t> valid = std::vector<uint8_t>(kCsvBatchRows / 8), values;
  std::string bytes;
  int64_t nulls = 0;
};

}  // namespace

struct CsvTable::State {
  using Readings = std::shared_ptr<const std::vector<CsvReading>>;

  /// Matches each file's columns to the first one's by name, and adds those of the folders.
  void matchColumns() {
    names = files[0]->layout.names;
    const auto find = [](const std::vector<std::string>& among, const std::string& name) {
      const auto isIt = [&](const std::string& other) {
        return other.size() == name.size() && lowerCase(other) == lowerCase(name);
      };
      return static_cast<size_t>(std::ranges::find_if(among, isIt) - among.begin());
    };
    auto keys = folderValues(files[0]->text.path());
    std::erase_if(keys, [&](const auto& key) { return find(names, key.first) < names.size(); });
    for (const auto& file : files) {
      const std::vector<std::string>& own = file->layout.names;
      for (size_t i = 0; i < names.size(); ++i)
        file->positions.push_back(own == names ? i : find(own, names[i]));
      if (own.size() != names.size() || std::ranges::count(file->positions, own.size()) != 0) {
        file->text.refuse(0,
                          concat("its columns are ", join(own, ", ", quoteName),
                                 ", unlike those of ", files[0]->text.path()),
                          "union_by_name = true");
      }
      const auto values = folderValues(file->text.path());
      std::erase_if(keys, [&](const auto& key) { return !values.contains(key.first); });
    }
    for (const auto& file : files) {
      for (const auto& [key, value] : folderValues(file->text.path())) {
        if (!keys.contains(key)) continue;
        if (file == files[0]) names.push_back(key);
        file->positions.push_back(file->layout.width + file->folders.size());
        file->folders.push_back(value);
      }
      for (size_t part = 0; part < file->parts(); ++part) parts.emplace_back(file.get(), part);
    }
  }

  /// What the first rows of each file allow, or all rows.
  std::vector<CsvEvidence> survey(bool isWhole, const StopToken& stop) const {
    const size_t sampleBytes = std::max(kCsvBatchBytes / files.size(), size_t{1} << 15);
    std::map<const CsvFile*, std::vector<CsvEvidence>> byFile;
    std::mutex merging;
    ThreadPool(isWhole || files.size() > 1 ? threads : 1).parallelFor(parts.size(), [&](size_t i) {
      const auto [file, part] = parts[i];
      if (!isWhole && part > 0) return;
      const CsvLayout& layout = file->layout;
      CsvRecords records = isWhole ? file->part(part, stop)
                                   : CsvRecords(file->text, layout.separator, layout.begin,
                                                layout.begin + sampleBytes);
      std::vector<CsvEvidence> columns(names.size());
      for (uint64_t total = 0; nextRow(*file, records, total); stop.check()) {
        for (size_t c = 0; c < columns.size(); ++c) {
          columns[c].add(records.cells[file->positions[c]], layout, &file->text, records.offset);
        }
      }
      const std::scoped_lock lock(merging);
      byFile[file].resize(names.size());
      for (size_t c = 0; c < columns.size(); ++c) byFile[file][c].add(columns[c]);
    });

    std::vector<CsvEvidence> columns(names.size());
    for (size_t c = 0; c < columns.size(); ++c) {
      for (const auto& file : files) {
        const CsvEvidence& own = byFile[file.get()][c];
        const Type before = columns[c].reading().type(), type = own.reading().type();
        columns[c].add(own);
        if (c >= file->layout.names.size()) {  // DuckDB gives a folder's value one of these types.
          columns[c].fits[0].types &= typeSet(TypeId::Int64);
          for (size_t s = 1; s < own.fits.size(); ++s) {
            columns[c].fits[s].types &= static_cast<Spelling>(s) == Spelling::YearFirst ? ~0U : 0;
          }
        } else if (columns[c].isText() && !before.isString() && !type.isString() &&
                   before.isNumeric() == type.isNumeric()) {
          own.refuse(concat("is spelled unlike ", quoteName(names[c]), " in the files before"),
                     "all_varchar = true");
        }
      }
    }
    return columns;
  }

  /// Finds the types that fit every row, so that one more binding is the last.
  void widen(const StopToken& stop) {
    const std::scoped_lock lock(surveying);
    if (isSettled) return;
    auto wider =
        std::make_shared<const std::vector<CsvReading>>(chooseReadings(survey(true, stop)));
    const std::scoped_lock publishing(mutex);
    readings = std::move(wider), isSettled = true;
  }

  unsigned threads = 0;
  std::vector<std::unique_ptr<CsvFile>> files;
  std::vector<std::pair<const CsvFile*, size_t>> parts;
  std::vector<std::string> names;
  std::mutex surveying, mutex;
  bool isSettled = false;  ///< Guarded by `surveying`.
  Readings readings;       ///< Guarded by `mutex`.
};

class CsvTable::Source : public ColumnSource, public std::enable_shared_from_this<Source> {
 public:
  explicit Source(std::shared_ptr<State> state)
      : readings(state->readings), state_(std::move(state)) {
    for (const CsvReading& reading : *readings)
      schema_.push_back({state_->names[schema_.size()], reading.type()});
  }

  const std::vector<Field>& schema() const override { return schema_; }
  size_t parts() const override { return state_->parts.size(); }
  std::optional<uint64_t> rows() const override { return std::nullopt; }
  bool concurrent() const override { return true; }
  Waves waves() const override { return Waves::MayWiden; }

  std::shared_ptr<ColumnSource> wave(uint64_t& part, std::span<const size_t> /*fields*/,
                                     uint64_t bytes) override {
    const size_t first = part;
    for (uint64_t taken = 0; taken < bytes && part < parts(); ++part) {
      const uint64_t fileBytes = state_->parts[part].first->text.seekableBytes();
      taken += fileBytes == 0 ? kCsvPartBytes : std::min<uint64_t>(fileBytes, kCsvPartBytes);
    }
    return part > first ? partsOf(shared_from_this(), first, part) : nullptr;
  }

  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& stop) override {
    std::vector<Field> chosen;
    for (const size_t field : fields) chosen.push_back(schema_[field]);
    const auto [file, index] = state_->parts[part];
    return functionStream(
        [chosen] { return arrowSchema(chosen); },
        [self = shared_from_this(), file, records = file->part(index, stop), total = uint64_t{0},
         fields = std::vector(fields.begin(), fields.end()),
         &stop]() mutable { return self->batch(*file, records, total, fields, stop); });
  }

  const State::Readings readings;

 private:
  Owned<ArrowArray> batch(const CsvFile& file, CsvRecords& records, uint64_t& total,
                          std::span<const size_t> fields, const StopToken& stop) const {
    stop.check();
    const auto columns = std::make_shared<std::vector<CsvColumn>>();
    for (const size_t field : fields) columns->emplace_back((*readings)[field]);
    size_t rows = 0;
    for (const uint64_t end = records.end() + kCsvBatchBytes;
         rows < kCsvBatchRows && records.end() < end && nextRow(file, records, total); ++rows) {
      for (size_t i = 0; i < fields.size(); ++i) {
        const CsvCell& cell = records.cells[file.positions[fields[i]]];
        if ((*columns)[i].append(rows, cell, file.layout)) continue;
        state_->widen(stop);
        const auto& [name, type] = schema_[fields[i]];
        file.text.refuse(records.offset,
                         concat(quoteString(cell.text), " is no ", type.name(),
                                ", as the first rows of ", quoteName(name), " are"),
                         concat("types = {", quoteString(name), ": 'VARCHAR'}"));
      }
    }
    if (rows == 0) return {};
    std::vector<Owned<ArrowArray>> arrays;
    for (const CsvColumn& column : *columns) {
      std::vector<const void*> buffers{column.valid.data(), column.values.data()};
      if (column.type.isString()) buffers.push_back(column.bytes.data());
      arrays.push_back(arrowColumn(column.type, rows, column.nulls, std::move(buffers), columns));
    }
    return arrowBatch(rows, std::move(arrays));
  }

  std::shared_ptr<State> state_;
  std::vector<Field> schema_;
};

CsvTable::CsvTable(const std::vector<std::string>& files, unsigned threads, const StopToken& stop,
                   const FileWatch& watch)
    : state_(std::make_shared<State>()) {
  State& state = *state_;
  state.threads = threads;
  state.files.resize(files.size());
  ThreadPool(files.size() > 1 ? std::max(threads, requestsAtOnce(files)) : 1)
      .parallelFor(files.size(), [&](size_t i) {
        stop.check();
        state.files[i] = std::make_unique<CsvFile>(watch.locationOf(files[i]), stop);
      });
  std::erase_if(state.files, [](const auto& file) { return file->layout.names.empty(); });
  if (state.files.empty()) cannotRead(files.at(0), "the file is empty");
  state.matchColumns();
  const std::vector<CsvEvidence> sample = state.survey(false, stop);
  try {
    state.readings = std::make_shared<const std::vector<CsvReading>>(chooseReadings(sample));
  } catch (const InputError&) {
    state.widen(stop);  // A later row may show which reading is meant.
  }
}

std::shared_ptr<ColumnSource> CsvTable::source() const {
  const std::scoped_lock lock(state_->mutex);
  if (!source_ || source_->readings != state_->readings) source_ = std::make_shared<Source>(state_);
  return source_;
}

std::string CsvTable::notice() const {
  const auto hasNotice = [](const auto& file) { return !file->layout.notice.empty(); };
  const auto first = std::ranges::find_if(state_->files, hasNotice);
  const auto more = std::ranges::count_if(state_->files, hasNotice) - 1;
  return more < 0 ? ""
                  : (*first)->layout.notice +
                        (more > 0 ? concat(", as in ", more, " more files.") : ".");
}

}  // namespace kiln

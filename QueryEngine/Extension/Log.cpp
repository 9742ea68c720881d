#include "QueryEngine/Extension/Log.h"

namespace kiln::extension {
namespace {

constexpr size_t kMostEntries = 1000;
constexpr size_t kLongestText = 100'000;

struct LogFinder : TableFunctionInfo {
  Log& (*of)(ClientContext&) = nullptr;
};

struct BoundLog : TableFunctionData {
  bool SupportStatementCache() const override { return false; }
  std::deque<vector<Value>> entries;
};

struct LogScan : GlobalTableFunctionState {
  size_t next = 0;
};

/// A message may quote the bytes of a damaged file.
Value textOf(std::string text) {
  if (text.size() > kLongestText) text.resize(kLongestText);
  if (!Value::StringIsValid(text))
    std::ranges::replace_if(text, [](char byte) { return (byte & 0x80) != 0; }, '?');
  return Value(std::move(text));
}

}  // namespace

void Log::begin(const std::string& query) {
  ++statements_;
  query_ = textOf(query);
}

void Log::add(vector<Value> entry) {
  entry.insert(entry.begin(), {Value::UBIGINT(statements_), query_});
  if (entries_.size() == kMostEntries) entries_.pop_front();
  entries_.push_back(std::move(entry));
}

void Log::ranInKiln(const Answer& answer, std::string reason, const std::string& sql,
                    Clock::time_point start) {
  const std::chrono::duration<double, std::milli> took = Clock::now() - start;
  add({"kiln", answer.work, textOf(std::move(reason)), answer.device,
       Value::UBIGINT(answer.rows->Count()), Value::DOUBLE(took.count()), textOf(sql)});
}

void Log::leftToHost(const std::string& work, std::string reason) {
  add({"duckdb", work, textOf(std::move(reason)), Value(), Value(), Value(), Value()});
}

TableFunction Log::function(Log& (*of)(ClientContext&)) {
  const auto read = [](ClientContext&, TableFunctionInput& input, DataChunk& output) {
    const auto& entries = input.bind_data->Cast<BoundLog>().entries;
    static_assert(kMostEntries <= STANDARD_VECTOR_SIZE);
    for (size_t& next = input.global_state->Cast<LogScan>().next; next < entries.size(); ++next) {
      for (size_t i = 0; i < output.ColumnCount(); ++i) output.data[i].Append(entries[next][i]);
    }
  };
  TableFunction function("kiln_log", {}, +read);
  function.bind = [](ClientContext& context, TableFunctionBindInput& input,
                     vector<LogicalType>& types,
                     vector<Identifier>& names) -> unique_ptr<FunctionData> {
    using enum LogicalTypeId;
    names = {"statement", "query", "engine", "work", "reason", "device", "rows", "ms", "kiln_sql"};
    types = {UBIGINT, VARCHAR, VARCHAR, VARCHAR, VARCHAR, VARCHAR, UBIGINT, DOUBLE, VARCHAR};
    auto bound = make_uniq<BoundLog>();
    bound->entries = input.info->Cast<LogFinder>().of(context).entries_;
    return bound;
  };
  function.init_global = [](ClientContext&,
                            TableFunctionInitInput&) -> unique_ptr<GlobalTableFunctionState> {
    return make_uniq<LogScan>();
  };
  auto finder = make_shared_ptr<LogFinder>();
  finder->of = of;
  function.function_info = std::move(finder);
  return function;
}

}  // namespace kiln::extension

// Plans, prepared queries and their runs.

#include <utility>

#include "QueryEngine/Api/C/Boundary.h"

using namespace kiln;
using namespace kiln::c;

struct kiln_plan {
  QueryPlan plan;
  std::vector<ColumnDescription> columns = plan.columns();
};

struct kiln_query {
  PreparedPlan prepared;
};

struct kiln_run {
  /// For its next start, which uses up the streams.
  RunOptions takeOptions() {
    RunOptions options{.streams = std::exchange(streams, {}),
                       .timeoutSeconds = timeoutSeconds,
                       .stop = stop.get_token()};
    for (const auto& [index, value] : parameters) {
      const size_t next = options.parameters.size();
      if (index != next) throw InputError("Parameter " + std::to_string(next) + " is not bound");
      options.parameters.push_back(value);
    }
    return options;
  }

  PreparedPlan prepared;
  std::map<size_t, Expression> parameters;
  std::map<std::string, ArrowInput> streams;
  double timeoutSeconds = 0;
  std::stop_source stop;
};

namespace {

template <typename Make>
kiln_status bindValue(kiln_run* run, size_t index, const Make& make) {
  return guarded(
      [&] { required(run, "run").parameters.insert_or_assign(index, Expression(make())); });
}

template <typename Stream>
kiln_status bindRows(kiln_run* run, const char* table, Stream* rows) {
  return guarded([&] {
    ArrowInput input = takeOver(rows);
    required(run, "run").streams.insert_or_assign(text(table, "table"), std::move(input));
  });
}

}  // namespace

kiln_status kiln_plan_from_json(const char* json, size_t bytes, kiln_plan** plan) {
  return create(plan, "plan", [&] { return QueryPlan::fromJson(bytesAt(json, bytes, "json")); });
}

kiln_status kiln_plan_from_substrait(const void* message, size_t bytes, kiln_plan** plan) {
  return create(plan, "plan",
                [&] { return QueryPlan::fromSubstrait(bytesAt(message, bytes, "message")); });
}

void kiln_plan_free(kiln_plan* plan) { delete plan; }

kiln_status kiln_plan_column_count(const kiln_plan* plan, size_t* count) {
  return guarded([&] { required(count, "count") = required(plan, "plan").columns.size(); });
}

kiln_status kiln_plan_column(const kiln_plan* plan, size_t index, const char** name,
                             const char** type) {
  return guarded([&] {
    required(name, "name") = nullptr;
    required(type, "type") = nullptr;
    const std::vector<ColumnDescription>& columns = required(plan, "plan").columns;
    if (index >= columns.size())
      throw InputError("The plan has no column " + std::to_string(index));
    *name = columns[index].name.c_str();
    *type = columns[index].type.c_str();
  });
}

kiln_status kiln_plan_check(const kiln_plan* plan, const kiln_engine* engine) {
  return guarded([&] {
    const auto reason =
        required(engine, "engine").runtime.whyUnsupported(required(plan, "plan").plan);
    if (reason) throw UnsupportedError(*reason);
  });
}

kiln_status kiln_query_prepare(kiln_engine* engine, const kiln_plan* plan, kiln_query** query) {
  return create(query, "query", [&] {
    return required(engine, "engine").runtime.prepare(required(plan, "plan").plan);
  });
}

void kiln_query_free(kiln_query* query) { delete query; }

kiln_status kiln_run_create(const kiln_query* query, kiln_run** run) {
  return create(run, "run", [&] { return required(query, "query").prepared; });
}

void kiln_run_free(kiln_run* run) { delete run; }

kiln_status kiln_run_bind_null(kiln_run* run, size_t index) {
  return bindValue(run, index, [] { return nullptr; });
}

kiln_status kiln_run_bind_bool(kiln_run* run, size_t index, bool value) {
  return bindValue(run, index, [&] { return value; });
}

kiln_status kiln_run_bind_int64(kiln_run* run, size_t index, int64_t value) {
  return bindValue(run, index, [&] { return value; });
}

kiln_status kiln_run_bind_uint64(kiln_run* run, size_t index, uint64_t value) {
  return bindValue(run, index, [&] { return value; });
}

kiln_status kiln_run_bind_double(kiln_run* run, size_t index, double value) {
  return bindValue(run, index, [&] { return value; });
}

kiln_status kiln_run_bind_text(kiln_run* run, size_t index, const char* text, size_t bytes) {
  return bindValue(run, index, [&] { return bytesAt(text, bytes, "text"); });
}

kiln_status kiln_run_bind_timestamp(kiln_run* run, size_t index, int64_t microseconds_since_1970) {
  return bindValue(run, index, [&] { return dsl::timestamp(microseconds_since_1970); });
}

kiln_status kiln_run_bind_interval(kiln_run* run, size_t index, int32_t months, int32_t days,
                                   int64_t microseconds) {
  return bindValue(run, index, [&] { return dsl::interval(months, days, microseconds); });
}

kiln_status kiln_run_bind_stream(kiln_run* run, const char* table, ArrowArrayStream* rows) {
  return bindRows(run, table, rows);
}

kiln_status kiln_run_bind_device_stream(kiln_run* run, const char* table,
                                        ArrowDeviceArrayStream* rows) {
  return bindRows(run, table, rows);
}

kiln_status kiln_run_set_timeout(kiln_run* run, double seconds) {
  return guarded([&] {
    if (!(seconds >= 0)) throw InputError("A timeout must be 0 or more seconds");
    required(run, "run").timeoutSeconds = seconds;
  });
}

kiln_status kiln_run_stream(kiln_run* run, ArrowArrayStream* rows) {
  return guarded([&] {
    required(rows, "rows") = {};
    RunOptions options = required(run, "run").takeOptions();
    *rows = run->prepared.stream(std::move(options)).release();
  });
}

kiln_status kiln_run_on_device(kiln_run* run, ArrowDeviceArrayStream* rows) {
  return guarded([&] {
    required(rows, "rows") = {};
    RunOptions options = required(run, "run").takeOptions();
    options.leaveOnDevice = true;
    *rows = run->prepared.run(std::move(options)).toDeviceStream().release();
  });
}

kiln_status kiln_run_cancel(kiln_run* run) {
  return guarded([&] { required(run, "run").stop.request_stop(); });
}

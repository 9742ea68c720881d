#include "Tools/Cli/Bench/SqlReport.h"

#include "Tools/Cli/JsonObject.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

std::optional<std::string> unlessEmpty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

JsonObject toJson(const QueryReport& query, unsigned runs) {
  return JsonObject()
      .add("name", query.name)
      .add("hot_ms", query.hotMs)
      .add("hot_spread", query.hotSpread)
      .add("hot_samples", runs)
      .add("floor_ms", query.floorMs)
      .add("floor_bytes", query.floorBytes)
      .add("floor_accesses", query.floorAccesses)
      .add("first_ms", query.firstMs)
      .add("load_ms", query.loadMs)
      .add("compile_ms", query.compileMs)
      .add("first_bytes", query.firstBytes)
      .add("first_floor_ms", query.firstFloorMs)
      .add("baseline_first_ms", query.baselineFirstMs)
      .add("baseline_ms", query.baselineMs)
      .add("rows", query.rows)
      .add("native", query.native)
      .add("delegated", query.delegated.empty() ? std::nullopt : std::optional(query.delegated))
      .add("matches", query.matches)
      .add("error", unlessEmpty(query.error));
}

void add(std::optional<double>& sum, const std::optional<double>& part) {
  sum = sum && part ? std::optional(*sum + *part) : std::nullopt;
}

std::string versusHeading(const char* kind) {
  return formatted("%-10s %12s %12s %10s  %s\n", "query", kind, "DuckDB ms", "speed-up", "answer");
}

std::string versusLine(const QueryReport& query, const std::optional<double>& ms,
                       const std::optional<double>& baselineMs) {
  if (!ms || !baselineMs) return formatted("%-10s %s\n", query.name.c_str(), query.error.c_str());
  const std::string verdict = query.matches.value_or(false) ? "matches" : query.error;
  return formatted("%-10s %12.3f %12.3f %9.1fx%s%s\n", query.name.c_str(), *ms, *baselineMs,
                   *baselineMs / *ms, verdict.empty() ? "" : "  ", verdict.c_str());
}

}  // namespace

QueryReport SqlReport::total() const {
  QueryReport sum{.name = "total",
                  .hotMs = 0,
                  .firstMs = 0,
                  .firstFloorMs = 0,
                  .baselineFirstMs = 0,
                  .baselineMs = 0,
                  .floorMs = 0};
  for (const QueryReport& query : queries) {
    if (!query.hotMs) continue;
    sum.rows += query.rows;
    sum.loadMs += query.loadMs;
    sum.compileMs += query.compileMs;
    sum.floorBytes += query.floorBytes;
    sum.floorAccesses += query.floorAccesses;
    add(sum.floorMs, query.floorMs);
    add(sum.hotMs, query.hotMs);
    add(sum.firstMs, query.firstMs);
    add(sum.firstFloorMs, query.firstFloorMs);
    add(sum.baselineFirstMs, query.baselineFirstMs);
    add(sum.baselineMs, query.baselineMs);
  }
  return sum;
}

std::string SqlReport::json() const {
  std::vector<JsonObject> objects;
  objects.reserve(queries.size());
  for (const QueryReport& query : queries) objects.push_back(toJson(query, runs));
  JsonObject report;
  report.add("version", 1).add("device", device).add("runs", runs);
  report.add("load_ms", total().loadMs).add("peak_memory_bytes", peakMemoryBytes);
  report.add("baseline", unlessEmpty(baseline)).add("baseline_runs", baselineRuns);
  report.add("baseline_load_ms", baselineLoadMs).add("queries", objects);
  return report.text() + '\n';
}

std::string timesHeading() {
  return formatted("%-10s %12s %12s %12s %12s %10s\n", "query", "hot ms", "first ms", "load ms",
                   "compile ms", "rows");
}

std::string timesLine(const QueryReport& query) {
  if (!query.hotMs) return formatted("%-10s %s\n", query.name.c_str(), query.error.c_str());
  return formatted("%-10s %12.3f %12.1f %12.1f %12.1f %10s\n", query.name.c_str(), *query.hotMs,
                   query.firstMs.value_or(0), query.loadMs, query.compileMs,
                   std::to_string(query.rows).c_str());
}

std::string floorHeading() {
  return formatted("%-10s %12s %12s %10s %12s %14s %12s %12s\n", "query", "hot ms", "floor ms",
                   "gap", "MB", "M random", "first ms", "its floor");
}

std::string floorLine(const QueryReport& query) {
  if (!query.hotMs || !query.floorMs) {
    return formatted("%-10s %s\n", query.name.c_str(), query.error.c_str());
  }
  const std::string firstFloor = query.firstFloorMs ? formatted("%.1f", *query.firstFloorMs) : "";
  const std::string gap =
      *query.floorMs > 0 ? formatted("%.1fx", *query.hotMs / *query.floorMs) : "";
  return formatted("%-10s %12.3f %12.3f %10s %12.1f %14.2f %12.1f %12s\n", query.name.c_str(),
                   *query.hotMs, *query.floorMs, gap.c_str(),
                   static_cast<double>(query.floorBytes) / 1e6,
                   static_cast<double>(query.floorAccesses) / 1e6, query.firstMs.value_or(0),
                   firstFloor.c_str());
}

std::string firstPassHeading() { return versusHeading("first ms"); }

std::string firstPassLine(const QueryReport& query) {
  return versusLine(query, query.firstMs, query.baselineFirstMs);
}

std::string comparisonHeading() { return versusHeading("hot ms"); }

std::string comparisonLine(const QueryReport& query) {
  return versusLine(query, query.hotMs, query.baselineMs);
}

}  // namespace kiln::tools

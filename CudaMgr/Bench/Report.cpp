#include "kiln/bench/Report.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "CudaMgr/Bench/CounterReader.h"
#include "CudaMgr/Bench/WorkTimer.h"
#include "Shared/Text.h"

namespace kiln::bench {
namespace {

using Cells = std::vector<std::string>;

double perSecond(const Measurement& row, uint64_t amount) {
  const std::optional<Timing>& timing = row.cold ? row.cold : row.hot;
  return timing && timing->medianMs > 0 ? static_cast<double>(amount) / timing->medianMs * 1000 : 0;
}

double peakShare(const Report& report, const Measurement& row) {
  const bool compares = report.peakBytesPerSecond > 0 && !row.crossesBus;
  return compares ? row.bytesPerSecond() / report.peakBytesPerSecond : 0;
}

std::string percent(double share, int decimals) { return formatFixed(100 * share, decimals) + '%'; }

/// With three digits or more.
std::string rounded(double value) {
  return formatFixed(value, value < 10 ? 2 : value < 100 ? 1 : 0);
}

/// In the order of `Measurement::Verdict`.
const char* verdictOf(const Measurement& row) {
  constexpr const char* kWords[] = {"", "baseline", "faster", "same", "slower", "best", "dropped"};
  return kWords[static_cast<size_t>(row.verdict)];
}

Cells tableCells(const Report& report, const Measurement& row) {
  Cells cells{row.name + (row.warning.empty() ? "" : " (!)"), row.parameters.label(),
              row.host ? formatTime(row.host->medianMs) : ""};
  for (const std::optional<Timing>& timing : {row.cold, row.hot}) {
    cells.push_back(timing ? formatTime(timing->medianMs) : "");
    cells.push_back(timing ? percent(timing->spread, 1) : "");
  }
  const double share = peakShare(report, row);
  cells.push_back(row.bytesPerSecond() > 0 ? rounded(row.bytesPerSecond() / 1e9) : "");
  cells.push_back(share > 0 ? percent(share, 1) : "");
  cells.push_back(row.itemsPerSecond() > 0 ? rounded(row.itemsPerSecond() / 1e6) : "");
  cells.push_back(row.flopsPerSecond() > 0 ? rounded(row.flopsPerSecond() / 1e9) : "");
  cells.push_back(row.kernel ? concat(row.kernel->blockSize) : "");
  cells.push_back(row.kernel ? concat(row.kernel->registers) : "");
  cells.push_back(row.kernel ? percent(row.kernel->occupancy, 0) : "");
  cells.push_back(row.ratio > 0 ? formatFixed(row.ratio, 3) : "");
  cells.push_back(row.error.empty() || *verdictOf(row) != 0 ? verdictOf(row) : "FAILED");
  return cells;
}

/// Leaves out the columns that are empty below their heading. The first two hold text.
std::string aligned(const std::vector<Cells>& rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows[0].size(); ++column) {
    size_t width = 0;
    for (size_t i = 1; i < rows.size(); ++i) width = std::max(width, rows[i][column].size());
    if (width == 0) continue;
    width = std::max(width, rows[0][column].size());
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string gap(width - rows[i][column].size(), ' ');
      lines[i] += (column < 2 ? rows[i][column] + gap : gap + rows[i][column]) + "  ";
    }
  }
  return join(lines, "", [](const std::string& line) {
    return line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  });
}

/// A field of the formats for programs. An absent one has no text.
struct Figure {
  std::string name;
  std::string text;
  bool isNumber = true;
};

std::string digits(double value) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::general, 7).ptr};
}

std::vector<Figure> figuresOf(const Report& report, const Measurement& row) {
  std::vector<Figure> figures;
  const auto add = [&figures](std::string name, bool present, auto value) {
    std::string text = std::is_integral_v<decltype(value)> ? std::to_string(value) : digits(value);
    figures.push_back({std::move(name), present ? std::move(text) : ""});
  };
  for (const auto& [prefix, given] : {std::pair("cold", row.cold), {"hot", row.hot}}) {
    const Timing timing = given.value_or(Timing{});
    add(concat(prefix, "_ms"), given.has_value(), timing.medianMs);
    add(concat(prefix, "_min_ms"), given.has_value(), timing.minMs);
    add(concat(prefix, "_max_ms"), given.has_value(), timing.maxMs);
    add(concat(prefix, "_spread"), given.has_value(), timing.spread);
    add(concat(prefix, "_samples"), given.has_value(), timing.samples);
  }
  add("batch", row.hot.has_value(), row.batch);
  add("bytes", row.bytes != 0, row.bytes);
  add("bytes_per_second", row.bytesPerSecond() > 0, row.bytesPerSecond());
  add("peak_share", peakShare(report, row) > 0, peakShare(report, row));
  add("items", row.items != 0, row.items);
  add("items_per_second", row.itemsPerSecond() > 0, row.itemsPerSecond());
  const KernelUse use = row.kernel.value_or(KernelUse{});
  add("block_size", row.kernel.has_value(), use.blockSize);
  add("registers", row.kernel.has_value(), use.registers);
  add("shared_bytes", row.kernel.has_value(), use.sharedBytes);
  add("occupancy", row.kernel.has_value(), use.occupancy);
  figures.push_back({"warning", row.warning, false});
  figures.push_back({"error", row.error, false});
  add("host_ms", row.host.has_value(), row.host.value_or(Timing{}).medianMs);
  add("flops", row.flops != 0, row.flops);
  add("flops_per_second", row.flopsPerSecond() > 0, row.flopsPerSecond());
  const Counters counters = row.counters.value_or(Counters{});
  add("memory_read_bytes", row.counters.has_value(), counters.memoryReadBytes);
  add("memory_written_bytes", row.counters.has_value(), counters.memoryWrittenBytes);
  add("l2_bytes", row.counters.has_value(), counters.l2Bytes);
  add("l2_hit_rate", row.counters.has_value(), counters.l2HitRate);
  add("l1_bytes", row.counters.has_value(), counters.l1Bytes);
  add("l1_hit_rate", row.counters.has_value(), counters.l1HitRate);
  add("achieved_occupancy", row.counters.has_value(), counters.achievedOccupancy);
  add("ratio", row.ratio > 0, row.ratio);
  figures.push_back({"verdict", verdictOf(row), false});
  return figures;
}

std::string csvField(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return '"' + join(text, "", [](char c) { return std::string(c == '"' ? 2 : 1, c); }) + '"';
}

std::string jsonText(const std::string& text) {
  const auto escaped = [](char c) {
    if (static_cast<unsigned char>(c) < ' ')
      return concat("\\u00", c / 16, "0123456789abcdef"[c % 16]);
    return concat(c == '"' || c == '\\' ? "\\" : "", c);
  };
  return '"' + join(text, "", escaped) + '"';
}

}  // namespace

Timing Timing::of(std::vector<double> samplesMs) {
  if (samplesMs.empty()) throw InputError("A timing needs a sample");
  std::ranges::sort(samplesMs);
  const auto quantile = [&samplesMs](double share) {
    const double position = share * static_cast<double>(samplesMs.size() - 1);
    const auto below = static_cast<size_t>(position);
    return std::lerp(samplesMs[below], samplesMs[std::min(below + 1, samplesMs.size() - 1)],
                     position - static_cast<double>(below));
  };
  const double median = quantile(0.5);
  return {median, samplesMs.front(), samplesMs.back(),
          median > 0 ? (quantile(0.75) - quantile(0.25)) / median : 0,
          static_cast<unsigned>(samplesMs.size())};
}

double Measurement::bytesPerSecond() const { return perSecond(*this, bytes); }

double Measurement::itemsPerSecond() const { return perSecond(*this, items); }

double Measurement::flopsPerSecond() const { return perSecond(*this, flops); }

Change compare(const Timing& before, const Timing& after, double threshold) {
  const auto noiseMs = [](const Timing& timing) {
    return timing.medianMs * (timing.spread / 2 + uncertaintyOf(timing));
  };
  const double difference = after.medianMs - before.medianMs;
  const double margin = std::max(threshold * before.medianMs, noiseMs(before) + noiseMs(after));
  if (std::abs(difference) <= margin) return Change::WithinNoise;
  return difference < 0 ? Change::Faster : Change::Slower;
}

std::string formatTime(double milliseconds) {
  if (milliseconds >= 1000) return rounded(milliseconds / 1000) + " s";
  if (milliseconds >= 1) return formatFixed(milliseconds, milliseconds < 10 ? 3 : 1) + " ms";
  return rounded(milliseconds * 1000) + " us";
}

std::string counterTable(const std::vector<Measurement>& measurements) {
  std::vector<Cells> rows{{"name", "parameters", "memory read", "written", "L2 traffic", "hits",
                           "L1 traffic", "hits", "achieved occupancy"}};
  for (const Measurement& row : measurements) {
    if (!row.counters) continue;
    const Counters& is = *row.counters;
    rows.push_back({row.name, row.parameters.label(), formatBytes(is.memoryReadBytes),
                    formatBytes(is.memoryWrittenBytes), formatBytes(is.l2Bytes),
                    percent(is.l2HitRate, 0), formatBytes(is.l1Bytes), percent(is.l1HitRate, 0),
                    percent(is.achievedOccupancy, 0)});
  }
  return rows.size() == 1 ? "" : '\n' + aligned(rows);
}

std::string Report::table() const {
  std::vector<Cells> rows{{"name", "parameters", "host", "cold", "spread", "hot", "spread", "GB/s",
                           "of peak", "M items/s", "GFLOP/s", "block", "registers", "occupancy",
                           "ratio", ""}};
  std::string notes;
  std::string best;
  std::set<std::string> noted;
  for (const Measurement& row : measurements) {
    rows.push_back(tableCells(*this, row));
    if (row.verdict == Measurement::Verdict::Best) {
      best += concat("Best: ", row.name, ' ', row.parameters.label(), " at ",
                     formatTime((row.cold ? row.cold : row.hot)->medianMs), '\n');
    }
    if (!row.warning.empty() && noted.insert(row.warning).second) {
      notes += concat("(!) ", row.warning, '\n');
    }
    if (!row.error.empty() && noted.insert(row.error).second) {
      const std::string label = row.parameters.label();
      notes += concat(row.name, label.empty() ? "" : " ", label, ": ", row.error, '\n');
    }
  }
  const std::string peak = concat(", peak read rate ", rounded(peakBytesPerSecond / 1e9), " GB/s");
  return concat(device, peakBytesPerSecond > 0 ? peak : "", '\n', aligned(rows),
                counterTable(measurements), notes, best);
}

std::string Report::csv() const {
  Cells parameters;
  for (const Measurement& row : measurements) {
    for (const auto& [name, value] : row.parameters.values) {
      if (std::ranges::count(parameters, name) == 0) parameters.push_back(name);
    }
  }
  std::string text = "device,name";
  for (const std::string& name : parameters) text += ',' + csvField(name);
  for (const Figure& figure : figuresOf(*this, {})) text += ',' + figure.name;
  for (const Measurement& row : measurements) {
    text += concat('\n', csvField(device), ',', csvField(row.name));
    for (const std::string& name : parameters) {
      const std::string* value = row.parameters.find(name);
      text += ',' + (value == nullptr ? "" : csvField(*value));
    }
    for (const Figure& figure : figuresOf(*this, row)) text += ',' + csvField(figure.text);
  }
  return text + '\n';
}

std::string Report::json() const {
  const auto describe = [this](const Measurement& row) {
    std::string text = concat("\n  {\"name\": ", jsonText(row.name), ", \"parameters\": {",
                              join(row.parameters.values, ", ",
                                   [](const auto& value) {
                                     return jsonText(value.first) + ": " + jsonText(value.second);
                                   }),
                              '}');
    for (const Figure& figure : figuresOf(*this, row)) {
      const std::string value = figure.isNumber ? figure.text : jsonText(figure.text);
      text += concat(", \"", figure.name, "\": ", figure.text.empty() ? "null" : value);
    }
    return text + '}';
  };
  return concat(
      "{\"version\": 1, \"device\": ", jsonText(device),
      ", \"peak_bytes_per_second\": ", peakBytesPerSecond > 0 ? digits(peakBytesPerSecond) : "null",
      ", \"peak_flops_per_second\": ", peakFlopsPerSecond > 0 ? digits(peakFlopsPerSecond) : "null",
      ", \"measurements\": [", join(measurements, ",", describe), "\n]}\n");
}

}  // namespace kiln::bench

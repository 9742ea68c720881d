#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "CudaMgr/Bench/Sweep.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln::bench {
namespace {

using Rows = std::vector<const Measurement*>;

constexpr double kWidth = 960;
constexpr double kLineHeight = 18;
constexpr const char* kColours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                    "#e69f00", "#56b4e9", "#555555"};

double timeOf(const Measurement& row) { return (row.cold ? row.cold : row.hot)->medianMs; }

/// The first parameter that all rows have as a number, with several values; or none.
std::string sweptNumber(const Rows& rows) {
  for (const auto& [name, first] : rows.front()->parameters.values) {
    std::set<int64_t> values;
    const bool allNumbers = std::ranges::all_of(rows, [&](const Measurement* row) {
      const std::string* text = row->parameters.find(name);
      const auto value = text == nullptr ? std::nullopt : constantIn(*text);
      if (value) values.insert(*value);
      return value.has_value();
    });
    if (allNumbers && values.size() > 1) return name;
  }
  return {};
}

/// Flops for each byte; 0 if either is unknown.
double intensityOf(const Measurement& row) {
  const uint64_t counted =
      row.counters ? row.counters->memoryReadBytes + row.counters->memoryWrittenBytes : 0;
  const uint64_t bytes = counted != 0 ? counted : row.bytes;
  return bytes == 0 ? 0 : static_cast<double>(row.flops) / static_cast<double>(bytes);
}

/// Whole powers of ten around some values, spread from one coordinate to another.
class LogScale {
 public:
  LogScale(const std::vector<double>& values, double from, double to)
      : first(static_cast<int>(std::floor(std::log10(std::ranges::min(values) / 2)))),
        last(static_cast<int>(std::ceil(std::log10(std::ranges::max(values) * 2)))),
        from_(from),
        to_(to) {}

  double operator()(double value) const {
    return std::lerp(from_, to_, (std::log10(value) - first) / (last - first));
  }

  const int first;
  const int last;

 private:
  double from_;
  double to_;
};

/// Stacks panels from the top down.
class Drawing {
 public:
  void heading(const std::string& title) {
    top_ += 1.6 * kLineHeight;
    text(16, top_, title, " font-weight='bold'");
    top_ += kLineHeight;
  }

  /// The swept values stand at equal distances, which suits both doubling and adding.
  void lines(const Rows& rows, const std::string& axis) {
    constexpr double kLeft = 80;
    constexpr double kRight = 620;
    constexpr double kHeight = 200;
    const bool byRate = std::ranges::all_of(rows, [](auto* row) { return row->bytes != 0; });
    std::map<int64_t, double> columns;
    std::map<std::string, std::map<int64_t, double>> series;
    double most = 1e-9;
    for (const Measurement* row : rows) {
      SweepPoint others = row->parameters;
      std::erase_if(others.values, [&](const auto& value) { return value.first == axis; });
      const int64_t x = row->parameters.number(axis);
      columns[x] = 0;
      most = std::max(
          most, series[others.label()][x] = byRate ? row->bytesPerSecond() / 1e9 : timeOf(*row));
    }

    heading(concat(rows.front()->name, ": ", byRate ? "GB/s" : "time", " by ", axis));
    const auto heightOf = [&](double value) { return top_ + kHeight * (1 - value / most); };
    for (int step = 0; step <= 4; ++step) {
      const double value = most * step / 4;
      polyline({{kLeft, heightOf(value)}, {kRight, heightOf(value)}}, "#dddddd");
      text(kLeft - 8, heightOf(value) + 4,
           byRate ? formatFixed(value, most < 20 ? 1 : 0) : formatTime(value),
           " text-anchor='end'");
    }
    for (size_t i = 0; auto& [value, x] : columns) {
      x = std::lerp(kLeft, kRight,
                    static_cast<double>(i) / static_cast<double>(columns.size() - 1));
      if (i++ % (columns.size() / 13 + 1) != 0) continue;
      text(x, top_ + kHeight + kLineHeight, spellCount(value), " text-anchor='middle'");
    }
    size_t number = 0;
    for (const auto& [label, values] : series) {
      const char* colour = kColours[number % std::size(kColours)];
      std::vector<std::pair<double, double>> points;
      for (const auto& [x, value] : values) {
        points.emplace_back(columns[x], heightOf(value));
        box(columns[x] - 2.5, heightOf(value) - 2.5, 5, 5, colour);
      }
      polyline(points, colour);
      text(kRight + 24, top_ + kLineHeight * static_cast<double>(number++), label,
           concat(" fill='", colour, "'"));
    }
    top_ += std::max(kHeight, kLineHeight * static_cast<double>(number)) + kLineHeight;
  }

  void bars(const Rows& rows, const std::string& title) {
    constexpr double kLeft = 470;
    constexpr double kLongest = 400;
    double most = 1e-9;
    for (const Measurement* row : rows) most = std::max(most, timeOf(*row));
    heading(title);
    for (const Measurement* row : rows) {
      const double length = kLongest * timeOf(*row) / most;
      text(16, top_ + 4, row->name + ' ' + row->parameters.label());
      box(kLeft, top_ - 6, length, 12, kColours[0]);
      text(kLeft + length + 6, top_ + 4, formatTime(timeOf(*row)));
      top_ += kLineHeight;
    }
  }

  /// A peak of 0 has no roof.
  void roofline(const Rows& rows, double peakBytes, double peakFlops) {
    constexpr double kLeft = 80;
    constexpr double kRight = 620;
    constexpr double kHeight = 340;
    std::vector<double> intensities;
    std::vector<double> rates;
    for (const Measurement* row : rows) {
      intensities.push_back(intensityOf(*row));
      rates.push_back(row->flopsPerSecond() / 1e9);
    }
    const bool hasRidge = peakBytes > 0 && peakFlops > 0;
    if (hasRidge) intensities.push_back(peakFlops / peakBytes);
    const LogScale x(intensities, kLeft, kRight);
    std::vector<double> corners{std::pow(10.0, x.first), std::pow(10.0, x.last)};
    if (hasRidge) corners.insert(corners.begin() + 1, intensities.back());
    if (peakBytes == 0 && peakFlops == 0) corners.clear();
    const auto roofAt = [&](double intensity) {
      return std::min(peakBytes > 0 ? peakBytes * intensity : HUGE_VAL,
                      peakFlops > 0 ? peakFlops : HUGE_VAL) /
             1e9;
    };
    for (const double corner : corners) rates.push_back(roofAt(corner));
    const LogScale y(rates, top_ + kHeight, top_);

    const auto spell = [](int power) {
      return formatFixed(std::pow(10.0, power), std::max(-power, 0));
    };
    for (int power = x.first; power <= x.last; ++power) {
      const double at = x(std::pow(10.0, power));
      polyline({{at, top_}, {at, top_ + kHeight}}, "#dddddd");
      text(at, top_ + kHeight + kLineHeight, spell(power), " text-anchor='middle'");
    }
    for (int power = y.first; power <= y.last; ++power) {
      const double at = y(std::pow(10.0, power));
      polyline({{kLeft, at}, {kRight, at}}, "#dddddd");
      text(kLeft - 8, at + 4, spell(power), " text-anchor='end'");
    }
    std::vector<std::pair<double, double>> roof;
    for (const double corner : corners) roof.emplace_back(x(corner), y(roofAt(corner)));
    polyline(roof, "#000000");
    for (size_t i = 0; i < rows.size(); ++i) {
      const char* colour = kColours[i % std::size(kColours)];
      const std::string style = concat(" fill='", colour, "'");
      box(x(intensities[i]) - 3, y(rates[i]) - 3, 6, 6, colour);
      text(x(intensities[i]) + 5, y(rates[i]) + 14, concat(i + 1), style);
      text(kRight + 24, top_ + kLineHeight * static_cast<double>(i),
           concat(i + 1, ": ", rows[i]->name, ' ', rows[i]->parameters.label()), style);
    }
    top_ += std::max(kHeight, kLineHeight * static_cast<double>(rows.size())) + kLineHeight;
  }

  std::string finish() const {
    return concat("<svg xmlns='http://www.w3.org/2000/svg'", attribute("width", kWidth),
                  attribute("height", top_ + kLineHeight),
                  " font-family='sans-serif' font-size='12'>\n",
                  "<rect width='100%' height='100%' fill='white'/>\n", body_, "</svg>\n");
  }

 private:
  static std::string attribute(const char* name, double value) {
    return concat(' ', name, "='", formatFixed(value, 1), "'");
  }

  void text(double x, double y, const std::string& words, const std::string& style = "") {
    const auto escaped = [](char c) {
      if (static_cast<unsigned char>(c) < ' ') return concat(' ');
      return c == '<' || c == '>' || c == '&' ? concat("&#", static_cast<uint8_t>(c), ';')
                                              : concat(c);
    };
    body_ += concat("<text", attribute("x", x), attribute("y", y), style, '>',
                    join(words, "", escaped), "</text>\n");
  }

  void box(double x, double y, double width, double height, const char* colour) {
    body_ += concat("<rect", attribute("x", x), attribute("y", y), attribute("width", width),
                    attribute("height", height), " fill='", colour, "'/>\n");
  }

  void polyline(const std::vector<std::pair<double, double>>& points, const char* colour) {
    const auto spell = [](const auto& point) {
      return formatFixed(point.first, 1) + ',' + formatFixed(point.second, 1);
    };
    body_ += concat("<polyline points='", join(points, " ", spell), "' fill='none' stroke='",
                    colour, "' stroke-width='1.5'/>\n");
  }

  std::string body_;
  double top_ = 0;
};

}  // namespace

std::string Report::roofline() const {
  Rows rows;
  for (const Measurement& row : measurements) {
    if (row.flopsPerSecond() > 0 && intensityOf(row) > 0) rows.push_back(&row);
  }
  if (rows.empty())
    throw InputError("A roofline needs work that was timed, and states its flops and its bytes");
  Drawing drawing;
  drawing.heading(concat(
      device, ": GFLOP/s by flops for each byte. Roofs: ", formatFixed(peakBytesPerSecond / 1e9, 0),
      " GB/s",
      peakFlopsPerSecond > 0
          ? concat(", ", formatFixed(peakFlopsPerSecond / 1e9, 0), " GFLOP/s of fp32")
          : ""));
  drawing.roofline(rows, peakBytesPerSecond, peakFlopsPerSecond);
  return drawing.finish();
}

std::string Report::svg() const {
  std::vector<Rows> groups;
  for (const Measurement& row : measurements) {
    if (!row.cold && !row.hot) continue;
    const auto group =
        std::ranges::find(groups, row.name, [](const Rows& rows) { return rows.front()->name; });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&row);
  }
  Drawing drawing;
  drawing.heading(device + ": medians, cold where measured");
  Rows singles;
  for (const Rows& rows : groups) {
    if (rows.size() == 1) {
      singles.push_back(rows.front());
    } else if (const std::string axis = sweptNumber(rows); !axis.empty()) {
      drawing.lines(rows, axis);
    } else {
      drawing.bars(rows, rows.front()->name + ": time");
    }
  }
  if (!singles.empty()) drawing.bars(singles, "Time");
  return drawing.finish();
}

}  // namespace kiln::bench

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "CudaMgr/Bench/Sweep.h"
#include "Shared/Text.h"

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

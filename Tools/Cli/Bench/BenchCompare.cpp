#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>

#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/Options.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"
#include "kiln/bench/Report.h"

namespace kiln::tools {
namespace {

namespace json = boost::json;

/// The times in a report of `kiln bench kernel` or `kiln bench sql`.
struct SavedReport {
  struct Entry {
    std::string subject;
    std::string cache;                    ///< "cold" or "hot"; empty for a failure.
    std::optional<bench::Timing> timing;  ///< None for a failure.
  };
  std::string device;
  std::vector<Entry> entries;

  /// The entry that answers to `other`: the same timing, or the failure of the same subject.
  const Entry* find(const Entry& other) const {
    const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
      return entry.subject == other.subject &&
             (entry.cache == other.cache || !entry.timing || !other.timing);
    });
    return found == entries.end() ? nullptr : &*found;
  }

  void add(const json::object& row) {
    std::vector<std::string> parameters;
    if (const json::value* given = row.if_contains("parameters")) {
      for (const auto& [name, value] : given->as_object()) {
        parameters.push_back(std::string(name) + '=' + value.as_string().c_str());
      }
    }
    std::ranges::sort(parameters);
    std::string subject = row.at("name").as_string().c_str();
    for (const std::string& parameter : parameters) subject += ' ' + parameter;

    if (const json::value* error = row.if_contains("error");
        error != nullptr && !error->is_null()) {
      entries.push_back({subject});
      return;
    }
    const auto number = [&row](const std::string& key) {
      const json::value* value = row.if_contains(key);
      return value == nullptr || value->is_null() ? 0 : value->to_number<double>();
    };
    for (const std::string cache : {"cold", "hot"}) {
      const bench::Timing timing{
          .medianMs = number(cache + "_ms"),
          .spread = number(cache + "_spread"),
          .samples = static_cast<unsigned>(std::clamp(number(cache + "_samples"), 0.0, 1e9))};
      if (timing.medianMs > 0) entries.push_back({subject, cache, timing});
    }
  }
};

SavedReport readReport(const std::string& path) {
  const std::string text = readFile(path);
  try {
    const json::value whole = json::parse(text);
    const json::object& top = whole.as_object();
    if (top.at("version") != 1) throw InputError(path + " is from another version of Kiln");
    SavedReport report{top.at("device").as_string().c_str()};
    for (const json::value& row :
         top.at(top.contains("queries") ? "queries" : "measurements").as_array()) {
      report.add(row.as_object());
    }
    return report;
  } catch (const boost::system::system_error&) {
    throw InputError(path +
                     " is not a whole JSON report of `kiln bench kernel` or `kiln bench sql`");
  }
}

class Comparison {
 public:
  Comparison(const SavedReport& before, const SavedReport& after, double threshold) {
    for (const SavedReport* report : {&before, &after}) {
      for (const auto& entry : report->entries) width_ = std::max(width_, entry.subject.size());
    }
    addLine({"name", "cache"}, "before", "after", "change", "verdict");
    for (const SavedReport::Entry& old : before.entries) {
      const SavedReport::Entry* now = after.find(old);
      if (now == nullptr) {
        addLine(old, timeOf(old), "", "", "only before");
      } else {
        addPair(old, *now, threshold);
      }
    }
    for (const SavedReport::Entry& now : after.entries) {
      if (before.find(now) == nullptr) addLine(now, "", timeOf(now), "", "only after");
    }
  }

  ExitStatus conclude() const {
    if (pairs_ == 0) throw InputError("The reports have no measurement in common");
    print(text_ +
          formatted("%u faster, %u within the noise, %u regressed\n", faster_, same_, regressed_));
    return regressed_ == 0 ? kDone : kFailed;
  }

 private:
  static std::string timeOf(const SavedReport::Entry& entry) {
    return entry.timing ? bench::formatTime(entry.timing->medianMs) : "failed";
  }

  void addPair(const SavedReport::Entry& old, const SavedReport::Entry& now, double threshold) {
    ++pairs_;
    if (!old.timing || !now.timing) {
      if (old.timing) ++regressed_;
      addLine(old, timeOf(old), timeOf(now), "", old.timing ? "BROKEN" : "");
      return;
    }
    const bench::Change change = bench::compare(*old.timing, *now.timing, threshold);
    const bool slower = change == bench::Change::Slower;
    const bool faster = change == bench::Change::Faster;
    ++(slower ? regressed_ : faster ? faster_ : same_);
    addLine(old, timeOf(old), timeOf(now),
            formatted("%+.1f%%", 100 * (now.timing->medianMs / old.timing->medianMs - 1)),
            slower   ? "SLOWER"
            : faster ? "faster"
                     : "same");
  }

  void addLine(const SavedReport::Entry& entry, const std::string& before, const std::string& after,
               const std::string& change, const char* verdict) {
    text_ +=
        formatted("%-*s  %-5s %10s %10s %8s  %s\n", static_cast<int>(width_), entry.subject.c_str(),
                  entry.cache.c_str(), before.c_str(), after.c_str(), change.c_str(), verdict);
  }

  size_t width_ = 4;
  std::string text_;
  unsigned pairs_ = 0;
  unsigned faster_ = 0;
  unsigned same_ = 0;
  unsigned regressed_ = 0;
};

}  // namespace

ExitStatus runBenchCompare(Arguments arguments) {
  Options options(
      "kiln bench compare BEFORE.json AFTER.json [OPTION...]\n\n"
      "Compares two reports of `kiln bench kernel` or `kiln bench sql`. Fails if anything became\n"
      "slower by more than the noise, or no longer works.");
  std::vector<std::string> files;
  double threshold = 0.02;
  options.positional(files, 2);
  options.percent("threshold", threshold, "Ignore smaller differences; 2 by default");
  if (!options.parse(arguments)) return kDone;
  if (files.size() != 2) throw UsageError("Two reports are needed");

  const SavedReport before = readReport(files[0]);
  const SavedReport after = readReport(files[1]);
  if (before.device != after.device) {
    printNote("kiln: the devices differ: " + before.device + " and " + after.device);
  }
  return Comparison(before, after, threshold).conclude();
}

}  // namespace kiln::tools

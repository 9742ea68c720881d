#pragma once

#include <charconv>
#include <functional>

#include "Tools/Cli/Options.h"
#include "kiln/bench/Workloads.h"

namespace kiln::tools {

template <typename Number>
bool readWholeNumber(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

/// @throws UsageError
bench::Axis axisOf(const std::string& text);

/// The options and reports that `kiln bench kernel` shares with the programs of kiln::bench_main.
class HarnessOptions {
 public:
  void addTo(Options& options);

  /// @param watchdogSeconds  0 for the default.
  bench::TimingOptions timing(double watchdogSeconds) const;

  /// Calls `measure`, and concludes with the rows so far, even if it fails or Ctrl-C ends it.
  ExitStatus run(bench::Harness& harness, const std::function<void()>& measure) const;
  /// Prints the report, and writes its files.
  ExitStatus conclude(const bench::Report& report) const;

  std::vector<bench::Axis> axes;
  bench::Search search;

 private:
  bench::TimingOptions timing_;
  std::string cache_ = "both";
  unsigned samples_ = 0;

  std::string format_ = "table";
  std::string jsonFile_;
  std::string csvFile_;
  std::string svgFile_;
  std::string rooflineFile_;
};

}  // namespace kiln::tools

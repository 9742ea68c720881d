#pragma once

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

bool isKnownTimeZone(const std::string& name);

/// Those over 200,000 years from 1970.
void refuseFarYears(const FunctionCall& call, const Bounded& time);

/// A time zone in generated code. Its offsets come from ICU, as DuckDB's do, and all its times are
/// finite microseconds since 1970. It refuses those of far years.
class TimeZone {
 public:
  /// The session's.
  explicit TimeZone(const FunctionCall& call);
  /// @param name  Coded or not. It is arbitrary where the call is not live.
  TimeZone(const FunctionCall& call, const SqlValue& name);

  bool isUtc() const { return names_.size() == 1 && names_[0] == "UTC"; }

  Bounded offsetAt(const Bounded& moment) const { return offset(moment, false); }
  Bounded toLocal(const Bounded& moment) const { return moment + offsetAt(moment); }
  Bounded toMoment(const Bounded& local) const { return local - offset(local, true); }

  /// The same time on the clock, so many days later.
  Bounded addDays(const Bounded& moment, const Bounded& days) const;
  /// How many days can be added to `start` without passing `end`, which is no earlier.
  Bounded daysBetween(const Bounded& start, const Bounded& end) const;

 private:
  Bounded offset(const Bounded& time, bool isLocal) const;

  const FunctionCall& call_;
  std::vector<std::string> names_;  ///< Empty for one that ICU does not know.
  Value position_;                  ///< Of the row's among them, if it is not a constant.
};

}  // namespace kiln

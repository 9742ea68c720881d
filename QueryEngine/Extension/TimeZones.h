#pragma once

#include <map>

#include "QueryEngine/Extension/Guest.h"

namespace kiln::extension {

/// The host and Kiln each have their own table of time zones, and governments change the rules.
/// Thread-safe.
class TimeZones {
 public:
  /// @throws Declined  The zone's offset differs between them on some day from 1850 to 2100.
  void requireSame(ClientContext& context, Guest& guest, const std::string& zone);

 private:
  std::mutex mutex_;
  std::map<std::string, bool> isSame_{{"UTC", true}, {"Etc/UTC", true}};
};

}  // namespace kiln::extension

#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "Shared/FunctionRef.h"
#include "Shared/Unsupported.h"

namespace kiln {

/// Gathers all that keeps Kiln from running a query, so that its user can mend them at one go.
class Causes {
 public:
  /// Passes over one that another has said already, perhaps with more detail.
  void add(const UnsupportedError& error) {
    const std::string_view all = error.what();
    const std::string cause(all.substr(0, all.find('\n')));
    const auto says = [&](const std::string& known) {
      return known.starts_with(cause) &&
             (known == cause || std::strchr(" (;", known[cause.size()]) != nullptr);
    };
    if (std::ranges::none_of(causes_, says)) causes_.push_back(cause);
  }

  /// Notes what `work` finds unsupported, and says whether it succeeded.
  bool attempt(FunctionRef<void()> work) {
    try {
      work();
      return true;
    } catch (const UnsupportedError& error) {
      add(error);
      return false;
    }
  }

  /// As in "Kiln does not support A; nor B".
  UnsupportedError error() const {
    const std::string opening = notSupported("").what();
    std::string text;
    bool followsOpening = false;
    for (const std::string& cause : causes_) {
      const bool opens = cause.starts_with(opening);
      if (!text.empty()) text += "; ";
      text += opens && followsOpening ? "nor " + cause.substr(opening.size()) : cause;
      followsOpening = opens;
    }
    return UnsupportedError(text);
  }

  void throwIfAny() const {
    if (!causes_.empty()) throw error();
  }

 private:
  std::vector<std::string> causes_;
};

}  // namespace kiln

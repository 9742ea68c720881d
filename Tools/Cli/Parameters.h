#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/Session.h"

namespace kiln::tools {

/// The values of `--param` and `.param`, which any statement of a script may use.
class Parameters {
 public:
  /// Takes `NAME=VALUE` or `NAME:TYPE=VALUE`, and returns whether it is one of them.
  bool set(std::string_view assignment);

  /// Those that the statement has a placeholder for.
  /// @throws InputError  One has no value.
  std::vector<SqlParameter> valuesFor(std::string_view statement) const;

  /// A line for each, as `set` takes it.
  std::string list() const;

 private:
  std::map<std::string, SqlParameter> byName_;
};

}  // namespace kiln::tools

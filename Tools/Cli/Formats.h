#pragma once

#include <optional>
#include <string>

#include "kiln/Session.h"

namespace kiln::tools {

struct PrintOptions {
  std::string format = "box";           ///< "box", "line", "csv" or "json".
  std::optional<std::string> nullText;  ///< By default NULL in a box, and nothing in a CSV.
  bool shorten = false;    ///< Whether a box leaves out rows and text to fit the terminal.
  uint64_t mostRows = 40;  ///< Of a shortened box.
  bool hasHeader = true;   ///< Whether a CSV has.
  bool safeCsv = false;    ///< Whether no text in a CSV may start a spreadsheet's formula.
};

/// Whether `Session::write` knows its extension, which is worth asking before a long script.
bool isOutputName(std::string_view path);

/// Prints a result that has a schema to standard output.
void printResult(Session& session, Result result, const PrintOptions& options);

}  // namespace kiln::tools

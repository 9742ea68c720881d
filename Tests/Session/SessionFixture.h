#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "Shared/Text.h"
#include "Tests/Support/ScratchFolder.h"
#include "Tools/Results/TextResult.h"
#include "kiln/Session.h"

namespace kiln {

template <typename Failure>
auto failsWith(const std::string& text) {
  return testing::ThrowsMessage<Failure>(testing::HasSubstr(text));
}

class SessionFixture : public testing::Test {
 protected:
  void run(const std::string& script) {
    for (const std::string& statement : splitScript(script + ';').statements) {
      session.execute(statement, {.executor = Executor::DuckDb});
    }
  }

  /// Values apart by commas, and rows by " | ".
  std::string text(Result result) {
    const auto rowText = [](const tools::Row& row) {
      return join(row, ",", [](const tools::Cell& cell) { return cell.value_or("NULL"); });
    };
    return join(tools::TextResult(session, std::move(result)).rows(), " | ", rowText);
  }

  Result execute(const std::string& sql, Executor executor = Executor::Strict) {
    return session.execute(sql, {.executor = executor});
  }
  std::string native(const std::string& query) { return text(execute(query)); }
  std::string duckDb(const std::string& query) { return text(execute(query, Executor::DuckDb)); }

  /// Returns the path.
  std::string save(const std::string& name, const std::string& bytes) {
    std::string path = folder / name;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  ScratchFolder folder;
  Session session{{.target = "cpu", .threads = 2}};
};

}  // namespace kiln

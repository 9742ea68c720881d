#include "Tools/Cli/Bench/Workload.h"

#include <fnmatch.h>

#include <cctype>
#include <filesystem>
#include <set>

#include "Tools/Cli/SqlInput.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"

namespace kiln::tools {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> sqlFilesIn(const std::string& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) throw InputError("Cannot read the folder " + folder + ": " + error.message());
  std::set<fs::path> files;
  for (const auto& entry : entries) {
    if (entry.path().extension() == ".sql") files.insert(entry.path());
  }
  if (files.empty()) throw InputError("There is no .sql file in " + folder);
  return files;
}

std::set<fs::path> matching(const std::set<fs::path>& files, const std::vector<std::string>& only) {
  std::set<fs::path> chosen;
  for (const std::string& list : only) {
    for (const std::string& pattern : split(list, ',')) {
      bool found = false;
      for (const fs::path& file : files) {
        if (fnmatch(pattern.c_str(), file.stem().c_str(), 0) != 0) continue;
        chosen.insert(file);
        found = true;
      }
      if (!found) throw InputError("No query is named '" + pattern + "'");
    }
  }
  return chosen;
}

bool isWordCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

/// Words and signs in lower case, each with one space on either side.
std::string spacedTokens(std::string_view text) {
  std::string tokens;
  bool inWord = false;
  for (const unsigned char c : lowerCase(text)) {
    if (std::isspace(c) == 0) {
      if (!inWord || !isWordCharacter(c)) tokens += ' ';
      tokens += static_cast<char>(c);
    }
    inWord = isWordCharacter(c);
  }
  return tokens + ' ';
}

bool contains(const std::string& tokens, std::string_view phrase) {
  return tokens.find(spacedTokens(phrase)) != std::string::npos;
}

bool readsUnnamedColumns(std::string tokens) {
  constexpr std::string_view harmless = " exists ( select * ";
  for (size_t at = 0; (at = tokens.find(harmless, at)) != std::string::npos;) {
    tokens.replace(at, harmless.size(), " ");
  }
  for (const char* phrase :
       {"select *", "distinct *", "all *", ", *", ". *", "columns (", "natural", "( from"}) {
    if (contains(tokens, phrase)) return true;
  }
  return !contains(tokens, "select");
}

}  // namespace

std::vector<BenchQuery> readQueries(const std::string& folder,
                                    const std::vector<std::string>& only) {
  const std::set<fs::path> files = sqlFilesIn(folder);
  std::vector<BenchQuery> queries;
  for (const fs::path& file : only.empty() ? files : matching(files, only)) {
    const std::vector<std::string> statements = statementsOf(readFile(file));
    if (statements.size() != 1) {
      throw InputError(
          formatted("%s holds %zu statements, not one query", file.c_str(), statements.size()));
    }
    queries.push_back({file.stem(), statements.front()});
  }
  return queries;
}

std::vector<std::string> columnsMentioned(const std::vector<BenchQuery>& queries,
                                          const std::string& table,
                                          const std::vector<std::string>& columns) {
  std::string tokens;
  for (const BenchQuery& query : queries) {
    const std::string own = spacedTokens(query.sql);
    if (!contains(own, table)) continue;
    if (readsUnnamedColumns(own)) return columns;
    tokens += own;
  }
  std::vector<std::string> mentioned;
  for (const std::string& column : columns) {
    if (contains(tokens, column)) mentioned.push_back(column);
  }
  // `count(*)` names no column, and a table cannot have none.
  if (mentioned.empty() && !tokens.empty()) mentioned.push_back(columns.front());
  return mentioned;
}

}  // namespace kiln::tools

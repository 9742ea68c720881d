#include "QueryEngine/Sql/EmptyFiles.h"

#include <filesystem>

#include "QueryEngine/Readers/Csv/CsvText.h"

namespace kiln {
namespace {

bool holdsNothing(const Location& file, const StopToken& stop) {
  constexpr uint64_t kMostBytes = 128;  // Compressed, even nothing takes some.
  std::error_code error;
  const uint64_t bytes =
      file.remote ? file.remote->bytes() : std::filesystem::file_size(file.path, error);
  if (bytes > kMostBytes) return false;
  try {
    std::string text = CsvText(file, stop).read(0, 2 * kMostBytes);
    if (text.size() == 2 * kMostBytes) return false;
    std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    return text.empty() || text == "[]";
  } catch (const InputError&) {
    return false;  // DuckDB has something to say about it.
  }
}

}  // namespace

std::vector<std::string> takeEmptyFiles(std::vector<std::string>& files, const FileWatch& remote,
                                        const StopToken& stop) {
  std::vector<std::string> empty;
  std::vector<std::string> others;
  for (const std::string& path : files) {
    stop.check();
    (holdsNothing(remote.locationOf(path), stop) ? empty : others).push_back(path);
  }
  if (others.empty()) return {};
  files = std::move(others);
  return empty;
}

}  // namespace kiln

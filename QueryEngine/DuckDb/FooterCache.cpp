#include "QueryEngine/DuckDb/FooterCache.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Readers/Parquet/Footer.h"

namespace kiln {
namespace {

/// DuckDB parses a shorter footer in about the time that it takes to change the setting.
constexpr uint64_t kLongFooterBytes = 32768;
constexpr size_t kMostFilesRemembered = size_t{1} << 16;

bool hasCostlyFooter(const std::string& path) {
  return isUrl(path) || footerBytesOf(path) >= kLongFooterBytes;
}

bool isAsFirstMet(const std::string& path) {
  if (isUrl(path)) return true;
  static std::mutex mutex;
  static std::map<std::string, FileWatch> firstMet;
  FileWatch now;
  if (!now.add(localPath(path)) || !now.isCurrent()) return false;
  const std::scoped_lock lock(mutex);
  if (firstMet.size() == kMostFilesRemembered && !firstMet.contains(localPath(path))) return false;
  return firstMet.try_emplace(localPath(path), now).first->second == now;
}

}  // namespace

uint64_t footerBytesOf(const std::string& path) {
  try {
    return isPipe(path) || isUrl(path) ? 0 : parquet::File(localPath(path)).footerBytes();
  } catch (const InputError&) {
    return 0;
  }
}

bool cacheFooters(std::span<const std::string> files, Connection& connection,
                  const StopToken& stop) {
  if (std::ranges::none_of(files, hasCostlyFooter) || !std::ranges::all_of(files, isAsFirstMet)) {
    return false;
  }
  const char* isLocked = "SELECT system.main.current_setting('lock_configuration')::VARCHAR";
  if (connection.queryText(isLocked, stop).at(0).at(0) == "true") return false;
  // After an interrupt, nothing would tell whether it is set.
  connection.execute("SET SESSION parquet_metadata_cache = true", StopToken());
  return true;
}

void stopCachingFooters(Connection& connection, const StopToken& stop) {
  connection.execute("SET SESSION parquet_metadata_cache = false", stop);
}

}  // namespace kiln

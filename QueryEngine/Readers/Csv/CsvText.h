#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "QueryEngine/Readers/RemoteFile.h"
#include "Shared/StopToken.h"

namespace kiln {

/// A file or a pipe as UTF-8, whatever its compression and encoding. Offsets count that text.
class CsvText {
 public:
  /// Fills the start of a buffer, and gives the count: 0 at the end.
  using Reader = std::function<size_t(std::span<char>)>;

  CsvText(const Location& file, const StopToken& stop);

  /// With no credential.
  const std::string& path() const { return path_; }
  /// 0 unless `open` is as quick at any offset.
  uint64_t seekableBytes() const { return filters_.empty() ? stamp_.st_size : 0; }
  Reader open(uint64_t offset) const;
  std::string read(uint64_t offset, size_t bytes) const;

  /// Such as "a.csv, line 3". Reads the text up to there.
  std::string place(uint64_t offset) const;
  /// @param options  Those of `read_csv` that settle it.
  [[noreturn]] void refuse(uint64_t offset, const std::string& cause,
                           const std::string& options) const;

 private:
  Reader openLocal(uint64_t offset) const;

  std::string path_;
  struct stat stamp_{};
  std::shared_ptr<FILE> spool_;  ///< All that came through a pipe.
  std::shared_ptr<const RemoteCopy> remote_;
  std::vector<std::function<Reader(Reader)>> filters_;
};

inline constexpr auto kEncodingOption = "encoding = 'latin-1' if it is that; else save it as UTF-8";

bool isAscii(std::string_view text);
/// The length of the longest start of `text` that is UTF-8.
size_t validUtf8Bytes(std::string_view text);

}  // namespace kiln

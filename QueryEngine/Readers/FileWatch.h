#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace kiln {

/// Tells whether any of some files and folders changed, came or went since they were added.
class FileWatch {
 public:
  /// Returns whether `path` is a regular file.
  bool add(const std::string& path);
  void add(const FileWatch& other);

  /// Watches a file, or each folder that decides what a glob or a folder's name expands to.
  /// Returns false if those are too many.
  [[nodiscard]] bool addPattern(const std::string& pattern);

  /// A watch of one of the paths.
  FileWatch only(const std::string& path) const;

  /// Costs one `stat` for each path.
  bool unchanged() const;

  bool operator==(const FileWatch&) const = default;

 private:
  using Stamp = std::array<int64_t, 7>;
  static Stamp stampOf(const std::string& path, bool* isRegular = nullptr);

  std::map<std::string, Stamp> stamps_;
};

bool isGlob(std::string_view path);

/// A glob that matches this path alone.
std::string escapeGlob(std::string_view path);

/// Replaces a leading "~/".
std::string expandHome(const std::string& path);

}  // namespace kiln

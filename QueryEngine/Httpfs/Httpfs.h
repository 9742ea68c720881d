#pragma once

#include <cstdint>
#include <memory>
#include <string>

struct _duckdb_connection;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace kiln {

/// What libkiln_httpfs.so offers: DuckDB's httpfs extension, and the little of DuckDB's C++ API
/// that its C API lacks. Thread-safe. Its failures are `std::runtime_error`, and may name a URL.
class Httpfs {
 public:
  struct Stamp {
    uint64_t bytes = 0;
    int64_t modified = 0;
    std::string etag;  ///< Empty if the server gives none.
  };

  /// An open file, whose connections to its server are used again.
  class File {
   public:
    virtual ~File() = default;
    virtual Stamp stamp() = 0;
    /// One range request, with retries. It fails if the file has changed.
    virtual void read(uint64_t offset, uint64_t bytes, char* to) = 0;
  };

  /// Says whether the connection's database now has the extension. Its settings may forbid that.
  virtual bool load(_duckdb_connection* connection) const = 0;
  virtual void copySettings(_duckdb_connection* from, _duckdb_connection* to) const = 0;
  /// Under the settings, secrets and limits on access of `connection`, which must outlive the file
  /// and is for it alone.
  /// @param known  Spares a request.
  virtual std::unique_ptr<File> open(_duckdb_connection* connection, const std::string& url,
                                     const Stamp* known) const = 0;

 protected:
  ~Httpfs() = default;
};

/// The library's one export. Null unless it is bound to the DuckDB that has `duckDbFunction`.
extern "C" [[gnu::visibility("default")]] const Httpfs* kilnHttpfs(void* duckDbFunction);

}  // namespace kiln

#pragma once

#include <deque>
#include <memory>
#include <stop_token>

#include "Python/Native/Values.h"
#include "kiln/Session.h"

namespace kiln::python {

/// The rows of a result that are yet to be read, on the host. Every call needs the GIL. Where a
/// count is negative, it means all.
class Rows {
 public:
  /// @param stop  That of the query, which reaches the rows that are still to be computed.
  /// @param onWait  For `runInterruptibly`, while they are.
  explicit Rows(Result result, std::stop_source stop = std::stop_source(std::nostopstate),
                nb::object onWait = {});
  Rows(Rows&&) = default;
  Rows& operator=(Rows&&) = delete;
  ~Rows();

  /// What DuckDB's package gives for a statement that returns no rows: a BIGINT named Count, or a
  /// BOOLEAN named Success. There is a row if `rowsChanged` is not negative.
  static Rows status(bool counts, int64_t rowsChanged);

  /// It has the schema, and no batches.
  const Result& facts() const { return *facts_; }
  /// How many are at hand.
  int64_t size() const { return size_; }
  /// Whether a thread waits for more.
  bool isComputing() const { return isComputing_; }

  /// The next rows, which stay here too. No value is copied.
  Rows peek(int64_t count);
  void skip(int64_t count);
  /// Reads the next rows. After a failure they are still here.
  nb::list tuples(int64_t count);
  /// Drops the rows, and what would compute more. Reading then fails.
  void close();

  /// These are of the rows at hand, which stay.
  nb::list values(size_t column, bool isForShow) const;
  /// In the types that every library reads; but an INTERVAL too long for Arrow is plain bytes.
  Owned<ArrowArrayStream> stream() const;
  SessionTable table() const;

 private:
  struct Piece {
    std::shared_ptr<const Owned<ArrowArray>> batch;
    int64_t first;
    int64_t rows;
  };

  Rows() = default;
  void add(Owned<ArrowArray> batch);
  /// Returns how many of them there are.
  int64_t await(int64_t count);
  nb::object valueAt(const ValueAt& read, const Piece& piece, size_t column, int64_t row) const;
  Result lend(bool forChanging) const;

  std::shared_ptr<const Result> facts_;
  std::deque<Piece> pieces_;
  int64_t size_ = 0;
  std::shared_ptr<MoreRows> more_;
  std::stop_source stop_{std::nostopstate};
  nb::object onWait_;
  bool isComputing_ = false;
  bool isClosed_ = false;
  std::vector<ValueAt> readers_;  ///< For `tuples`.
};

}  // namespace kiln::python

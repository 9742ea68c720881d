#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/RemoteFiles.h"
#include "QueryEngine/Readers/Parquet/Footer.h"
#include "QueryEngine/Sql/Catalog.h"

namespace kiln {

/// A scan has these too, though `*` leaves them out.
inline constexpr std::array kVirtualColumns{"filename", "file_row_number", "file_index"};

/// What a statement may do with the columns of a scan. Names are in lower case.
struct NamedColumns {
  std::set<std::string> words;  ///< The names and symbols of each text that leads to the scan.
  bool readsUnnamed = false;
  /// The columns in a min or max without groups, which DuckDB takes from footers.
  std::set<std::string> extremes;

  bool reads(const std::string& column) const;
  bool mentions(std::initializer_list<std::string> choices) const;
};

/// A call of `read_parquet`.
struct ParquetScan {
  std::string paths;    ///< SQL.
  std::string options;  ///< Further arguments, each after a comma.
  std::vector<std::string> files;
  std::vector<std::string> columnAliases;  ///< In lower case.
};

/// How to write a scan so that DuckDB reads it rightly.
struct ScanMend {
  std::string options;                      ///< To add.
  std::set<std::string> opaque;             ///< Columns whose statistics DuckDB must not see.
  bool needsSubquery = false;               ///< Even if there are none.
  bool keepsFiltersOut = false;             ///< Of that subquery.
  std::vector<std::string> virtualColumns;  ///< Those that no stored column hides.
  std::string fault;  ///< What may go wrong without it. Empty if it is a precaution.

  bool isSubquery() const { return needsSubquery || keepsFiltersOut || !opaque.empty(); }
};

/// Finds where DuckDB 1.5.1 would misread a scan. What it learns of a file it keeps until the file
/// changes.
class ParquetFaults {
 public:
  ParquetFaults(Connection& connection, Catalog& catalog, RemoteFiles& remote)
      : connection_(connection), catalog_(catalog), remote_(remote) {}

  /// The faults of binding, which show in a plan.
  ScanMend inBinding(const ParquetScan& scan, const NamedColumns& use, const StopToken& stop);

  /// Those, and the faults of reading.
  /// @param wantsProof  Whether to take no mere precaution, and read values to know if need be.
  /// @throws InputError  A value would be altered, or a page is damaged.
  ScanMend inReading(const ParquetScan& scan, const NamedColumns& use, bool wantsProof,
                     const StopToken& stop);

  /// @throws InputError  A page of a column in use, in a local file, does not match its checksum.
  void checkPages(const ParquetScan& scan, const NamedColumns& use, const StopToken& stop);

 private:
  struct File {
    FileWatch stamp;
    std::vector<parquet::TopColumn> columns;  ///< None if Kiln cannot read the footer.
    std::set<size_t> checked;                 ///< The columns whose pages are.
    std::map<std::string, bool> hasRow;       ///< By time zone and condition.
  };
  /// By the column's name in lower case, its name and type.
  using Columns = std::map<std::string, std::pair<std::string, std::string>>;

  static File readFooter(const Location& location);
  Columns describe(const std::string& paths, const std::string& options, const StopToken& stop);
  bool hasRow(const std::string& path, const ParquetScan& scan, const std::string& condition,
              const StopToken& stop);
  std::string partitionTypes(const ParquetScan& scan, const NamedColumns& use,
                             const StopToken& stop);
  void checkCasts(const ParquetScan& scan, const NamedColumns& use, const StopToken& stop);
  void distrustBounds(const ParquetScan& scan, const NamedColumns& use, bool wantsProof,
                      ScanMend& mend, const StopToken& stop);
  void distrustTotals(const ParquetScan& scan, const NamedColumns& use, const Columns& table,
                      ScanMend& mend);

  Connection& connection_;
  Catalog& catalog_;
  RemoteFiles& remote_;
  std::map<std::string, File> files_;
};

}  // namespace kiln

#pragma once

#include <cstdint>
#include <string_view>

// For tests only: overrides of the engine's choices, so that small tables reach every structure.
// Each holds wherever it can give a right answer, for all that the process loads or plans from
// then on. KILN_FORCE in the environment gives the first list.

namespace kiln {

enum class Forced : uint8_t {
  HashJoins,       ///< No join indexes an array by its key, or tries a few rows for a range.
  BuiltJoins,      ///< No join finds rows in the table itself.
  BloomFilters,    ///< In place of bitmaps of keys.
  HashGroups,      ///< No grouping or DISTINCT indexes an array by its key.
  SharedGroups,    ///< No private accumulators.
  Replicas,        ///< Of a table of groups, however few the rows.
  LowEstimates,    ///< Every sink starts too small.
  HighEstimates,   ///< Arrays seem worth their size.
  PlainStrings,    ///< Columns get no dictionary.
  QuickCode,       ///< The CPU's kernels begin quick however many the rows, but for the next two.
  TunedCode,       ///< They begin tuned however few.
  HugeCode,        ///< They are tuned as huge ones are.
  Prefetching,     ///< From every table, however small.
  RadixSorts,      ///< On a GPU, however few the rows.
  FewBlocks,       ///< A GPU sorts with two blocks, so that each takes several tiles.
  JoinsAsWritten,  ///< DuckDB does not order them before Kiln does.
  DeviceLoads,     ///< Kernels load columns however few the rows, and on the CPU too.
  StrictLoads,     ///< A column that they then leave to the host is an error.
  WideSums,        ///< Floats are summed in fixed point from the start.
  ShortRanges,     ///< Every query streams, in the shortest ranges and waves.
  Delegation,      ///< Where any expression may go to DuckDB, every third call does.
  LazyEntries,     ///< The first row with an entry works out its functions, however few there are.
  TeamTables,      ///< Groups meet in a team's memory however few the rows; a cache there is tiny.
  ScaledSums,      ///< Floats are summed as integers wherever they may be.
  SlicedSums,      ///< The same, in the slices of a vector, on a CPU.
  VectorKeys,      ///< A CPU tests a join's keys on vectors however few the rows.
  Partitions,      ///< In place of a hash table of groups; with low estimates, they are tiny.
  MergedRows,      ///< A GPU's lanes merge their rows of one group however few the rows.
  SecondPasses,    ///< Rows that pass a test of text are listed before they are grouped.
  GroupedUnions,   ///< Each input of a union is grouped on its own, however small.
};

/// In the order of `Forced`.
inline constexpr std::string_view kForcedNames[]{
    "hash_joins",       "built_joins",   "bloom_filters",  "hash_groups",   "shared_groups",
    "replicas",         "low_estimates", "high_estimates", "plain_strings", "quick_code",
    "tuned_code",       "huge_code",     "prefetching",    "radix_sorts",   "few_blocks",
    "joins_as_written", "device_loads",  "strict_loads",   "wide_sums",     "short_ranges",
    "delegation",       "lazy_entries",  "team_tables",    "scaled_sums",   "sliced_sums",
    "vector_keys",      "partitions",    "merged_rows",    "second_passes", "grouped_unions"};

bool isForced(Forced choice);

/// Replaces what is forced by the `kForcedNames` in `names`, which blanks separate.
/// @throws InputError  A name is unknown.
void force(std::string_view names);

}  // namespace kiln

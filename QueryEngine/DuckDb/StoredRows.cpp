#include "QueryEngine/DuckDb/StoredRows.h"

#include <algorithm>
#include <numeric>

#include "QueryEngine/Storage/ColumnBuilder.h"
#include "QueryEngine/Storage/ColumnExtension.h"
#include "QueryEngine/Storage/SourceScan.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using Ids = StoredRows::Ids;
constexpr uint64_t kBlockIds = StoredRows::kBlockIds;
/// Each append adds one. With more, the block is read again.
constexpr size_t kMostSegmentsInBlock = 64;

/// No id below this is that of a row which a transaction has added and not yet committed.
constexpr uint64_t kUncommittedIds = uint64_t{1} << 54;

Ids fullBlock(uint64_t block) { return {block * kBlockIds, (block + 1) * kBlockIds, kBlockIds}; }

TextRows ask(const QueriedRows& table, const std::string& sql, const StopToken& stop) {
  return table.onlyConnection ? table.onlyConnection->queryText(sql, stop)
                              : Connection(table.database).queryText(sql, stop);
}

uint64_t rowsIn(const auto& pieces) {
  uint64_t rows = 0;
  for (const auto& piece : pieces) rows += piece.rows;
  return rows;
}

/// The blocks from the one that begins at `firstId`.
/// @param expected  They are these, if the number of rows and the last id are theirs.
std::vector<Ids> countBlocks(const QueriedRows& table, uint64_t firstId, const StopToken& stop,
                             const std::vector<Ids>& expected = {}) {
  const std::string counts =
      concat("SELECT count(*)::VARCHAR, coalesce(max(rowid) + 1, ", firstId, ")::VARCHAR FROM ",
             table.name, firstId > 0 ? concat(" WHERE rowid >= ", firstId) : "");
  const std::vector<std::string> total = ask(table, counts, stop).at(0);
  const uint64_t end = std::stoull(total[1]);
  std::vector<Ids> blocks;
  if (std::stoull(total[0]) == end - firstId) {
    for (uint64_t begin = firstId; begin < end; begin += kBlockIds) {
      const uint64_t rows = std::min(kBlockIds, end - begin);
      blocks.push_back({begin, begin + rows, rows});
    }
    return blocks;
  }
  if (!expected.empty() && expected.back().end == end &&
      rowsIn(expected) == std::stoull(total[0])) {
    return expected;
  }
  for (const auto& row : ask(table, concat(counts, " GROUP BY rowid // ", kBlockIds), stop)) {
    const uint64_t last = std::stoull(row[1]) - 1;
    blocks.push_back({last / kBlockIds * kBlockIds, last + 1, std::stoull(row[0])});
  }
  std::ranges::sort(blocks);
  return blocks;
}

/// What the edits did to one block.
struct BlockEdits {
  BlockEdits(uint64_t block, std::span<const TableEdit> edits) {
    for (const TableEdit& edit : edits) {
      if (edit.rowsByBlock && !edit.rowsByBlock->contains(block)) continue;
      isEdited = true;
      if (edit.deletes) deleted += edit.rowsByBlock.value().at(block);
      columns.insert(edit.columns.begin(), edit.columns.end());
    }
  }

  bool isEdited = false;
  uint64_t deleted = 0;
  std::set<std::string> columns;
};

/// What is left if the edits, all of them deletes, were all that happened; otherwise nothing. An
/// append would add to the rows, and renumbering would lower the last id.
std::vector<Ids> afterDeletes(std::vector<Ids> blocks, std::span<const TableEdit> edits) {
  if (edits.empty() || !std::ranges::all_of(edits, &TableEdit::deletes)) return {};
  for (Ids& ids : blocks) {
    const uint64_t deleted = BlockEdits(ids.block(), edits).deleted;
    if (deleted > ids.rows || ids.begin >= kUncommittedIds) return {};
    ids.rows -= deleted;
  }
  std::erase_if(blocks, [](const Ids& ids) { return ids.rows == 0; });
  return blocks;
}

}  // namespace

std::shared_ptr<ColumnSource> StoredRows::open(QueriedRows table, bool scansInOrder,
                                               const StopToken& stop) {
  const auto hidesIds = [](const Field& field) { return lowerCase(field.name) == "rowid"; };
  if (std::ranges::none_of(table.schema, hidesIds)) {
    std::vector<Ids> blocks = countBlocks(table, 0, stop);
    return std::make_shared<StoredRows>(std::move(table), scansInOrder, std::move(blocks));
  }
  if (!scansInOrder) {
    throw UnsupportedError("Kiln needs preserve_insertion_order to read a column named rowid");
  }
  const std::string count = ask(table, "SELECT count(*)::VARCHAR FROM " + table.name, stop)[0][0];
  return openQuery(table, std::vector{QueriedPart{table.name, std::stoull(count)}});
}

StoredRows::StoredRows(QueriedRows table, bool scansInOrder, std::vector<Ids> blocks)
    : table_(std::move(table)),
      scansInOrder_(scansInOrder),
      blocks_(std::move(blocks)),
      all_(sourceOf(blocks_)) {}

bool StoredRows::hasGaps() const {
  return !blocks_.empty() && blocks_.back().end != rowsIn(blocks_);
}

bool StoredRows::holdsManyRows() const {
  const std::scoped_lock lock(mutex_);
  return blocks_.size() > 1 && !known_.empty();
}

std::shared_ptr<ColumnSource> StoredRows::sourceOf(std::span<const Ids> ranges) const {
  // Each part costs DuckDB a look at every row group, so there are only enough to keep cores busy.
  constexpr uint64_t kPartsPerThread = 3;
  const uint64_t partRows =
      rowsIn(ranges) / (table_.onlyConnection ? 1 : kPartsPerThread * table_.database->threads());
  std::vector<QueriedPart> parts;
  for (size_t i = 0; i < ranges.size();) {
    const uint64_t begin = ranges[i].begin;
    std::vector<uint64_t> ends{ranges[i].rows};
    for (++i; i < ranges.size() && ends.back() <= partRows &&
              ranges[i].begin == (ranges[i - 1].block() + 1) * kBlockIds;
         ++i) {
      ends.push_back(ends.back() + ranges[i].rows);
    }
    parts.push_back({concat(table_.name, " WHERE rowid >= ", begin, " AND rowid < ",
                            ranges[i - 1].end, scansInOrder_ ? "" : " ORDER BY rowid"),
                     ends.back(), ends});
  }
  return openQuery(table_, std::move(parts));
}

std::shared_ptr<ColumnSource> StoredRows::wave(uint64_t& block, std::span<const size_t> fields,
                                               uint64_t bytes) {
  if (block == blocks_.size()) return nullptr;
  uint64_t rowBytes = 1;
  for (const size_t field : fields) rowBytes += schema()[field].type.isString() ? 32 : 8;
  const size_t count = std::min(bytes / rowBytes / kBlockIds + 1, blocks_.size() - block);
  return sourceOf(std::span(blocks_).subspan(std::exchange(block, block + count), count));
}

// Deleting and renumbering both keep the order of rows. So if each block but the last has as many
// as expected, it has the expected ones. An UPDATE that DuckDB turns into a delete and an insert
// leaves a gap, since it renumbers no table that has an index.
std::shared_ptr<StoredRows> StoredRows::next(QueriedRows table, std::span<const TableEdit> edits,
                                             const StopToken& stop) const {
  size_t settled = 0;
  const bool deletes = std::ranges::any_of(edits, &TableEdit::deletes);
  while (!deletes && settled + 1 < blocks_.size() && blocks_[settled] == fullBlock(settled))
    ++settled;
  std::vector<Ids> blocks(blocks_.begin(), blocks_.begin() + static_cast<ptrdiff_t>(settled));
  std::ranges::copy(countBlocks(table, settled * kBlockIds, stop, afterDeletes(blocks_, edits)),
                    std::back_inserter(blocks));
  if (edits.empty() && blocks == blocks_ && table.onlyConnection == table_.onlyConnection)
    return nullptr;
  if (settled > 0 && !edits.empty() && blocks != blocks_) blocks = countBlocks(table, 0, stop);

  const auto after = std::make_shared<StoredRows>(std::move(table), scansInOrder_, blocks);
  const std::scoped_lock lock(mutex_);
  for (const auto& [field, known] : known_) {
    after->known_[field] = {std::vector<std::vector<Segment>>(blocks.size()), known.column};
  }
  for (size_t i = 0; i < blocks_.size(); ++i) {
    const Ids& old = blocks_[i];
    const BlockEdits edited(old.block(), edits);
    const auto found = std::ranges::lower_bound(blocks, old.begin, {}, &Ids::begin);
    const Ids now = found != blocks.end() && found->begin == old.begin ? *found : Ids();
    const bool isLast = i + 1 == blocks_.size() || blocks_[i + 1].begin >= kUncommittedIds;
    if (!isLast && now.rows + edited.deleted != old.rows) {
      after->known_.clear();
      break;
    }
    const bool hasGrown = !edited.isEdited && old.isDense() && now.isDense() && now.rows > old.rows;
    for (const auto& [field, known] : known_) {
      const bool holds = hasGrown ? known.segments[i].size() < kMostSegmentsInBlock
                                  : now == old && edited.deleted == 0 &&
                                        !edited.columns.contains(lowerCase(schema()[field].name));
      if (holds) after->known_[field].segments[found - blocks.begin()] = known.segments[i];
      const bool hasGrownWithin = hasGrown && i + 1 < blocks_.size();
      if (!holds || hasGrownWithin || found - blocks.begin() != static_cast<ptrdiff_t>(i))
        after->known_[field].column = nullptr;
    }
  }
  return after;
}

std::vector<Ids> StoredRows::lacking(const Known& known) const {
  std::vector<Ids> ranges;
  for (size_t i = 0; i < blocks_.size(); ++i) {
    const auto [begin, end, rows] = blocks_[i];
    const uint64_t held = rowsIn(known.segments[i]);
    if (held < rows) ranges.push_back({begin + held, end, rows - held});
  }
  return ranges;
}

std::vector<ColumnPtr> StoredRows::load(const std::string& table, std::span<const size_t> fields,
                                        const LoadContext& workers,
                                        FunctionRef<void(uint64_t)> onRows) {
  std::map<size_t, Known> loading;
  std::map<std::vector<Ids>, std::vector<size_t>> fieldsByRanges;
  for (const size_t field : fields) {
    const std::scoped_lock lock(mutex_);
    Known& known = loading[field] = known_.contains(field) ? known_.at(field) : Known();
    known.segments.resize(blocks_.size());
    if (!known.column || known.column->rows() != rows())
      fieldsByRanges[lacking(known)].push_back(field);
  }
  for (const auto& [ranges, some] : fieldsByRanges) {
    ScannedColumns scanned = scanSource(table, *sourceOf(ranges), some, workers, onRows);
    for (size_t i = 0; i < some.size(); ++i) {
      Known& known = loading[some[i]];
      std::vector<Segment> all;
      std::vector<size_t> counts;
      auto read = scanned.segments[i].begin();
      for (size_t block = 0; block < blocks_.size(); ++block) {
        std::vector<Segment>& segments = known.segments[block];
        while (rowsIn(segments) < blocks_[block].rows) segments.push_back(std::move(*read++));
        counts.push_back(segments.size());
        std::ranges::move(segments, std::back_inserter(all));
      }
      if (known.column) all.erase(all.begin(), all.begin() + std::ssize(known.column->segments()));
      const auto column = known.column
                              ? extendColumn(known.column, *known.column, std::move(all), workers)
                              : buildColumn(schema()[some[i]].type, std::move(all), workers);
      auto view = column->segments().begin();
      for (size_t block = 0; block < blocks_.size();
           view += static_cast<ptrdiff_t>(counts[block++])) {
        std::copy_n(view, counts[block], known.segments[block].begin());
      }
      known.column = column;
      const std::scoped_lock lock(mutex_);
      known_[some[i]] = known;
    }
  }
  std::vector<ColumnPtr> columns;
  for (const size_t field : fields) columns.push_back(loading[field].column);
  return columns;
}

}  // namespace kiln

#include "QueryEngine/Sql/CsvFiles.h"

#include <algorithm>
#include <numeric>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Readers/Credentials.h"
#include "Shared/Text.h"
#include "Shared/ThreadPool.h"
#include "kiln/Error.h"

namespace kiln {

void CsvFiles::begin(bool checkFirst) {
  checkFirst_ = checkFirst;
  opened_.clear();
  failure_ = nullptr;
  std::erase_if(entries_, [](const auto& keyed) {
    return keyed.second.isPipe && keyed.second.owner.expired();
  });
  sweeper_.sweepIfDue([this] {
    std::erase_if(entries_, [](const auto& keyed) { return keyed.second.isOutdated(); });
  });
}

void CsvFiles::findFilesAs(const Settings& settings) {
  const std::string& sql = settings.forFindingFiles;
  if (std::exchange(globSettings_, sql) == sql) return;
  globs_.tryExecute(sql.empty() ? "RESET file_search_path; RESET home_directory" : sql);
}

CsvFiles::Entry& CsvFiles::find(const std::string& pattern,
                                const std::shared_ptr<const void>& owner, const StopToken& stop) {
  const bool isRemote = std::ranges::any_of(tokenize(pattern), isUrl, &Token::text);
  std::vector<std::string> files =
      expandGlob(pattern, isRemote ? *remote_.connect() : globs_, stop);
  if (files.empty()) throw InputError(concat("No file matches ", withPlainUrls(pattern)));
  std::ranges::transform(files, files.begin(), localPath);
  const FileWatch remote = remote_.locate(files, stop);
  if (const auto known = entries_.find(files); known != entries_.end()) {
    const auto isOpen = [&](const auto& opened) { return opened.second == &known->second; };
    if (std::ranges::none_of(opened_, isOpen) && known->second.isOutdated()) entries_.erase(known);
  }
  if (!entries_.contains(files)) {
    Entry entry{.files = remote, .owner = owner};
    for (const std::string& file : files) entry.isPipe |= !isUrl(file) && !entry.files.add(file);
    entry.csv = std::make_shared<CsvTable>(files, threads_, stop, remote);
    entries_.emplace(files, std::move(entry));
  }
  Entry& entry = entries_.at(files);
  if (checkFirst_) readThrough(*entry.csv, stop);
  if (const auto source = entry.csv->source(); source != entry.source) {
    entry.source = source;
    entry.table = std::make_shared<Table>(displayName(files), source);
  }
  return entry;
}

TablePtr CsvFiles::open(const std::string& pattern, const std::shared_ptr<const void>& owner,
                        const StopToken& stop) {
  rethrowFailure();
  try {
    if (!opened_.contains(pattern)) opened_.emplace(pattern, &find(pattern, owner, stop));
    return opened_.at(pattern)->table;
  } catch (const Error&) {
    failure_ = std::current_exception();
    throw;
  }
}

std::shared_ptr<ColumnSource> CsvFiles::rows(const std::string& pattern) const {
  return opened_.at(pattern)->source;
}

void CsvFiles::readThrough(const CsvTable& csv, const StopToken& stop) const {
  for (std::shared_ptr<ColumnSource> source; source != csv.source();) {
    source = csv.source();
    std::vector<size_t> fields(source->schema().size());
    std::iota(fields.begin(), fields.end(), 0);
    try {
      ThreadPool(source->concurrent() ? threads_ : 1)
          .parallelFor(source->parts(), [&](size_t part) {
            Owned<ArrowArrayStream> rows = source->read(part, fields, stop);
            while (nextBatch(*rows.get(), fields.size())) stop.check();
          });
    } catch (const InputError&) {
      if (source == csv.source()) throw;
    }
  }
}

void CsvFiles::rethrowFailure() const {
  if (failure_) std::rethrow_exception(failure_);
}

bool CsvFiles::haveWidened(bool readOn, const StopToken& stop) const {
  return std::ranges::any_of(opened_, [&](const auto& opened) {
    if (readOn) readThrough(*opened.second->csv, stop);
    return opened.second->csv->source() != opened.second->source;
  });
}

void CsvFiles::addTo(Dependencies& dependencies) const {
  for (const auto& [pattern, entry] : opened_) {
    dependencies.files.add(entry->files);
    dependencies.reusable &= !entry->isPipe;
    for (const Token& path : tokenize(pattern)) {
      if (path.kind == Token::Kind::String) dependencies.files.addPattern(path.text);
    }
  }
}

std::string CsvFiles::notice() const {
  std::string text;
  for (const auto& [pattern, entry] : opened_) {
    const std::string notice = entry->csv->notice();
    if (text.find(notice) == std::string::npos) text += concat(text.empty() ? "" : " ", notice);
  }
  return text;
}

void CsvFiles::requireUnchanged() const {
  for (const auto& [pattern, entry] : opened_) {
    if (entry->isPipe || entry->files.localAreUnchanged()) continue;
    throw InputError(concat(withPlainUrls(pattern), " changed while it was read; try again"));
  }
}

}  // namespace kiln

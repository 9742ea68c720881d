#include "QueryEngine/Readers/ChainedSource.h"

namespace kiln {
namespace {

struct ChainedSource final : ColumnSource {
  const std::vector<Field>& schema() const override { return all[0].first->schema(); }
  size_t parts() const override { return all.size(); }
  std::optional<uint64_t> rows() const override { return count; }
  bool concurrent() const override { return true; }
  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& stop) override {
    return all[part].first->read(all[part].second, fields, stop);
  }

  std::vector<std::pair<std::shared_ptr<ColumnSource>, size_t>> all;
  std::optional<uint64_t> count;
};

}  // namespace

std::shared_ptr<ColumnSource> chained(std::shared_ptr<ColumnSource> first,
                                      std::shared_ptr<ColumnSource> second) {
  if (second->parts() == 0) return first;
  const auto* chain = dynamic_cast<const ChainedSource*>(first.get());
  auto both = chain != nullptr ? std::make_shared<ChainedSource>(*chain)
                               : std::make_shared<ChainedSource>();
  for (size_t part = 0; chain == nullptr && part < first->parts(); ++part)
    both->all.emplace_back(first, part);
  for (size_t part = 0; part < second->parts(); ++part) both->all.emplace_back(second, part);
  both->count = first->rows().value() + second->rows().value();
  return both;
}

std::shared_ptr<ColumnSource> partsOf(const std::shared_ptr<ColumnSource>& source, size_t begin,
                                      size_t end) {
  auto some = std::make_shared<ChainedSource>();
  for (size_t part = begin; part < end; ++part) some->all.emplace_back(source, part);
  return some;
}

}  // namespace kiln

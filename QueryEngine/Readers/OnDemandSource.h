#pragma once

#include <functional>

#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// Rows that the host makes for each read. Two reads may disagree, so no `Table` over it may load
/// twice: each scan gets one of its own.
class OnDemandSource final : public ColumnSource {
 public:
  using Read = std::function<Owned<ArrowArrayStream>(std::span<const size_t> fields)>;

  OnDemandSource(std::vector<Field> fields, Read read)
      : fields_(std::move(fields)), read_(std::move(read)) {}

  const std::vector<Field>& schema() const override { return fields_; }
  size_t parts() const override { return 1; }
  std::optional<uint64_t> rows() const override { return std::nullopt; }
  bool concurrent() const override { return false; }
  Owned<ArrowArrayStream> read(size_t /*part*/, std::span<const size_t> fields,
                               const StopToken& /*stop*/) override {
    return read_(fields);
  }

 private:
  std::vector<Field> fields_;
  Read read_;
};

}  // namespace kiln

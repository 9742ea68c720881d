#pragma once

#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// A stream that can be read once. No batch is held for longer than it takes to encode it.
class OnePassSource final : public ColumnSource {
 public:
  /// @param fields  By default those of `arrowFields`.
  /// @throws InputError  The stream or its schema is malformed.
  OnePassSource(std::string name, Owned<ArrowArrayStream> stream, std::vector<Field> fields = {});

  const ArrowSchema& arrowSchema() const { return **schema_; }

  const std::vector<Field>& schema() const override { return fields_; }
  size_t parts() const override { return 1; }
  std::optional<uint64_t> rows() const override { return std::nullopt; }
  bool concurrent() const override { return false; }
  bool readsOnce() const override { return true; }
  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& stop) override;

 private:
  std::string name_;
  Owned<ArrowArrayStream> stream_;
  std::shared_ptr<const Owned<ArrowSchema>> schema_;
  std::vector<Field> fields_;
};

}  // namespace kiln

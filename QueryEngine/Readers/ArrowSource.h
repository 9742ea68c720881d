#pragma once

#include <memory>
#include <vector>

#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// Arrow batches, which it owns. Those in host memory are never copied. Thread-safe.
class ArrowSource final : public ColumnSource {
 public:
  /// @param schema  A struct, as each batch is.
  /// @param fields  The names and types to give its columns; by default those of `arrowType`.
  /// @param home  Where the batches lie, as `copyAtHome` made them, unless on the host.
  /// @throws InputError  The schema or a batch is malformed. A column is checked when it is loaded.
  ArrowSource(Owned<ArrowSchema> schema, std::vector<Owned<ArrowArray>> batches,
              std::vector<Field> fields = {}, std::optional<device::Device> home = {});

  /// Reads `stream` to its end.
  static std::shared_ptr<ArrowSource> fromStream(Owned<ArrowArrayStream> stream);

  const std::vector<Field>& schema() const override;
  size_t parts() const override;
  std::optional<uint64_t> rows() const override;
  bool concurrent() const override { return true; }
  bool keepsBatches() const override { return true; }
  std::optional<ArrowBatches> batches() const override;
  double coreMsThatAGpuSaves(size_t field) const override;
  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& stop) override;

  /// One stream of all rows and columns. Like any from `read`, it may outlive the source.
  Owned<ArrowArrayStream> readAll() const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

}  // namespace kiln

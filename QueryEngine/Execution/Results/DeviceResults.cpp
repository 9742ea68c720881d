#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Execution/Results/Results.h"

namespace kiln {

std::string_view resultKernelsFatbin();
std::string_view resultKernelsPtx();

namespace {

/// Builds the Arrow array for a column in a GPU's memory.
class GpuArrayBuilder {
 public:
  GpuArrayBuilder(const Program& program, const ResultColumn& column, Frame& frame)
      : program_(program), column_(column), frame_(frame), rows_(frame[program.result.rows]) {}

  Owned<ArrowArray> build() {
    const Type& type = column_.facts.type;
    if (type.isString() || type.id() == TypeId::Enum || type == TypeId::Interval ||
        type == TypeId::Uuid) {
      return upload(type, *fetchColumn(program_, column_, frame_));
    }
    uint64_t nulls = 0;
    if (column_.nulls) {
      nulls = addBits(*column_.nulls, 1, 0);
    } else {
      parts_.add(nullptr);
    }
    const auto base = static_cast<UInt128>(type.isFloating() ? 0 : column_.base);
    if (type == TypeId::Boolean) {
      addBits(column_.values, column_.width, static_cast<uint8_t>(1 - base));
    } else {
      const int width = arrowWidth(type);
      launch("widen", {add(rows_ * width), width, frame_[column_.values], column_.width,
                       static_cast<uint64_t>(base), static_cast<uint64_t>(base >> 64), rows_});
    }
    return arrowColumn(type, static_cast<int64_t>(rows_), static_cast<int64_t>(nulls),
                       std::move(parts_));
  }

 private:
  uint64_t add(size_t bytes) {
    return reinterpret_cast<uint64_t>(parts_.add(frame_.queue().allocate(bytes).owner));
  }

  void launch(const std::string& kernel, std::initializer_list<device::Argument> arguments) {
    constexpr unsigned kBlockSize = 256;
    launchBuiltIn(frame_.device(), frame_.queue(),
                  imageForDriver(resultKernelsFatbin, resultKernelsPtx), kernel, 0, kBlockSize,
                  arguments);
  }

  /// Returns how many are not set.
  uint64_t addBits(Slot values, int width, unsigned wanted) {
    uint64_t unset = 0;
    const DeviceMemory counter = frame_.queue().allocate(sizeof(unset));
    frame_.queue().fill(counter.address(), 0, sizeof(unset));
    launch("packBits",
           {add(rows_ / 8 + 4), frame_[values], width, wanted, rows_, counter.address()});
    frame_.queue().download(&unset, counter.address(), sizeof(unset));
    return unset;
  }

  // NOLINTNEXTLINE(misc-no-recursion): types nest.
  Owned<ArrowArray> upload(const Type& type, const ArrowArray& host) {
    const auto rows = static_cast<size_t>(host.length);
    const auto copy = [&](int buffer, size_t bytes) {
      frame_.queue().upload(add(bytes), host.buffers[buffer], bytes);
    };
    if (host.buffers[0] == nullptr) {
      parts_.add(nullptr);
    } else {
      copy(0, (rows + 7) / 8);
    }
    if (type == TypeId::Boolean) {
      copy(1, (rows + 7) / 8);
    } else if (host.n_buffers > 1) {
      copy(1, arrowWidth(type) != 0 ? rows * arrowWidth(type) : (rows + 1) * sizeof(int32_t));
    }
    if (host.n_buffers > 2) copy(2, static_cast<const int32_t*>(host.buffers[1])[rows]);
    ArrayParts own = std::exchange(parts_, {});
    for (int64_t i = 0; i < host.n_children; ++i)
      own.children.push_back(upload(type.itemType(i), *host.children[i]));
    Owned<ArrowArray> array = arrowColumn(type, host.length, host.null_count, std::move(own));
    if (array->dictionary != nullptr) {
      array->dictionary->release(array->dictionary);
      *array->dictionary = upload(TypeId::Varchar, *host.dictionary).release();
    }
    return array;
  }

  const Program& program_;
  const ResultColumn& column_;
  Frame& frame_;
  uint64_t rows_;
  ArrayParts parts_;
};

}  // namespace

ResultSet leaveResult(const Program& program, Frame& frame) {
  ResultSet result{.gpu = deviceOf(frame.device()).info().index};
  std::vector<Owned<ArrowArray>> arrays;
  for (const ResultColumn& column : program.result.columns) {
    frame.stop().check();
    result.fields.push_back({column.name, column.facts.type});
    arrays.push_back(result.gpu < 0 ? fetchColumn(program, column, frame)
                                    : GpuArrayBuilder(program, column, frame).build());
  }
  streamOf(frame.queue()).synchronize();
  result.batches.push_back(
      arrowBatch(static_cast<int64_t>(frame[program.result.rows]), std::move(arrays)));
  return result;
}

}  // namespace kiln

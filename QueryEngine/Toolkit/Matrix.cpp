#include "kiln/detail/Matrix.h"

#include <bit>
#include <map>
#include <mutex>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Toolkit/MatrixKernel.h"
#include "Shared/ForkGuard.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln::detail {
namespace {

uint64_t validityAddress(const ArrowArray& array) {
  KILN_CHECK(array.offset == 0 && array.null_count >= 0);
  return array.null_count == 0 ? 0 : reinterpret_cast<uint64_t>(array.buffers[0]);
}

MatrixColumn locateFeatures(const Type& type, const ArrowArray& column) {
  const ArrowArray& items = type.isNested() ? *column.children[0] : column;
  MatrixColumn found{.validity = validityAddress(items),
                     .values = reinterpret_cast<uint64_t>(items.buffers[1])};
  if (!type.isNested()) return found;
  found.rowValidity = validityAddress(column);
  if (type.id() == TypeId::Array) {
    found.features = type.arraySize();
  } else {  // The kernel checks that each list has this length.
    found.offsets = reinterpret_cast<uint64_t>(column.buffers[1]);
    found.features = items.length / std::max<int64_t>(column.length - column.null_count, 1);
  }
  return found;
}

const char* wordsFor(MatrixFault fault) {
  if (fault == MatrixFault::Uneven)
    return " has lists of different lengths; pad them by list_resize";
  if (fault == MatrixFault::TooLarge) return " has a number too large for 16 bits; scale it";
  return " has a NULL, which a tensor cannot hold; use coalesce, a filter or, for floats, "
         "nulls=\"nan\"";
}

}  // namespace

struct MatrixMaker::State {
  struct OnDevice {
    device::Device device;
    std::map<std::pair<int, Narrowing>, device::UnitKernel> kernels;
  };

  OnDevice& on(int gpu) {
    const std::scoped_lock lock(mutex);
    if (!devices.contains(gpu)) {
      devices.emplace(gpu, gpu < 0 ? device::Device::cpu(threads) : device::Device::gpu(gpu));
    }
    return devices.at(gpu);
  }

  const device::UnitKernel& kernel(OnDevice& place, int bytes, Narrowing narrowing) {
    const std::scoped_lock lock(mutex);
    const std::pair key(bytes, narrowing);
    if (!place.kernels.contains(key))
      place.kernels.emplace(key, generateMatrixKernel(place.device, bytes, narrowing));
    return place.kernels.at(key);
  }

  unsigned threads;
  std::mutex mutex;
  std::map<int, OnDevice> devices;
};

MatrixMaker::MatrixMaker(unsigned threads) : state_(std::make_unique<State>(threads)) {}

MatrixMaker::~MatrixMaker() {
  if (isForkedChild()) std::ignore = state_.release();
}

Matrix MatrixMaker::make(const std::shared_ptr<Result>& result, const MatrixRequest& request) {
  checkNotForked();
  const ArrowArray& batch = *result->batches.at(0);
  const std::vector<Field> fields = arrowFields(*result->schema);
  Matrix matrix{.rows = static_cast<uint64_t>(batch.length)};
  std::vector<MatrixColumn> columns;
  int bytes = 0;
  for (const size_t position : request.columns) {
    const Type& type = fields.at(position).type;
    const int width = arrowWidth(type.isNested() ? type.itemType(0) : type);
    KILN_CHECK(width > 0 && width <= 8 && (bytes == 0 || bytes == width));
    bytes = width;
    matrix.features +=
        columns.emplace_back(locateFeatures(type, *batch.children[position])).features;
  }
  const bool narrows = request.narrowing != Narrowing::None;
  KILN_CHECK(narrows ? bytes == sizeof(float) : bytes > 0);
  const uint64_t size = matrix.rows * matrix.features * (narrows ? 2 : bytes);

  State::OnDevice& place = state_->on(result->gpu);
  const MatrixColumn& only = columns[0];
  if (request.mayShare && columns.size() == 1 && size > 0 && !narrows && !request.seed &&
      (only.rowValidity | only.offsets | only.validity) == 0) {
    matrix.values =
        device::Buffer::view(place.device, std::bit_cast<void*>(only.values), size, result);
    return matrix;
  }
  matrix.values = device::Buffer::allocate(place.device, std::max<uint64_t>(size, 1));
  if (matrix.rows == 0) return matrix;

  const device::UnitKernel& kernel = state_->kernel(place, bytes, request.narrowing);
  const auto table = device::Buffer::allocate(place.device, columns.size() * sizeof(MatrixColumn));
  const auto status = device::Buffer::allocate(place.device, sizeof(uint64_t));
  const device::Stream stream(place.device);  // It waits for its work before the buffers go.
  stream.upload(table, columns.data());
  stream.fill(status, 0);
  // Fewer bits would mix a handful of rows unevenly.
  const uint64_t halfBits = std::max<uint64_t>((std::bit_width(matrix.rows - 1) + 1) / 2, 3);
  kernel.launch(stream, matrix.rows,
                {matrix.values.deviceAddress(), matrix.rows, matrix.features, table.deviceAddress(),
                 columns.size(), request.nullIsNan ? 1U : 0U, request.seed.value_or(0),
                 request.seed ? halfBits : 0, status.deviceAddress()});
  uint64_t fault = 0;
  stream.download(&fault, status);
  if (fault == 0) return matrix;
  throw ExecutionError(
      concat("The column ", fields[request.columns[fault >> kMatrixFaultBits]].name,
             wordsFor(static_cast<MatrixFault>(fault % (1U << kMatrixFaultBits)))));
}

}  // namespace kiln::detail

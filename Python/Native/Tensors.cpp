#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <memory>
#include <string_view>

#include "Python/Native/Binding.h"
#include "kiln/Session.h"
#include "kiln/device/Stream.h"

namespace kiln::python {
namespace {

using Tensor = nb::ndarray<nb::array_api>;

/// The memory of a result's tensors. A library may drop a tensor while kernels that it queued have
/// yet to read it, so the memory goes back to Kiln's pool only after CUDA's default stream is done.
class TensorMemory {
 public:
  TensorMemory(Owned<ArrowArray> batch, int gpu) : batch_(std::move(batch)), gpu_(gpu) {}
  TensorMemory(const TensorMemory&) = delete;
  TensorMemory& operator=(const TensorMemory&) = delete;
  ~TensorMemory() {
    if (gpu_ < 0) return;
    try {
      if (getpid() != process_) throw DeviceError("A forked process has no GPU");
      awaitDefaultStream(gpu_);
    } catch (const Error&) {
      std::ignore = batch_.release();
    }
  }

  const ArrowArray& column(size_t position) const { return *batch_->children[position]; }

 private:
  Owned<ArrowArray> batch_;
  int gpu_;
  pid_t process_ = getpid();
};

nb::dlpack::dtype elementType(std::string_view format) {
  if (format == "c") return nb::dtype<int8_t>();
  if (format == "s") return nb::dtype<int16_t>();
  if (format == "i") return nb::dtype<int32_t>();
  if (format == "l") return nb::dtype<int64_t>();
  if (format == "C") return nb::dtype<uint8_t>();
  if (format == "S") return nb::dtype<uint16_t>();
  if (format == "I") return nb::dtype<uint32_t>();
  if (format == "L") return nb::dtype<uint64_t>();
  if (format == "f") return nb::dtype<float>();
  if (format == "g") return nb::dtype<double>();
  throw UnsupportedError("A tensor holds only numbers");
}

/// @param rows  Of a native query with `onDevice`.
/// @param areFlags  For each column, whether its bytes stand for booleans.
std::vector<Tensor> takeTensors(Result& rows, const std::vector<std::string>& names,
                                const std::vector<bool>& areFlags) {
  const auto memory = std::make_shared<TensorMemory>(std::move(rows.batches.at(0)), rows.gpu);
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < rows.typeNames.size(); ++i) {
    const ArrowArray& column = memory->column(i);
    if (column.null_count != 0) {
      throw ExecutionError("The column " + names.at(i) +
                           " has a NULL, which a tensor cannot hold; use coalesce or a filter");
    }
    const nb::capsule owner(new std::shared_ptr(memory), [](void* held) noexcept {
      delete static_cast<std::shared_ptr<TensorMemory>*>(held);
    });
    const auto length = static_cast<size_t>(column.length);
    tensors.emplace_back(
        const_cast<void*>(column.buffers[1]), 1, &length, owner, nullptr,
        areFlags.at(i) ? nb::dtype<bool>() : elementType(rows.schema->children[i]->format),
        rows.gpu < 0 ? nb::device::cpu::value : nb::device::cuda::value, std::max(rows.gpu, 0));
  }
  return tensors;
}

}  // namespace

void awaitDefaultStream(int gpu) {
  void* const legacyDefaultStream = reinterpret_cast<void*>(1);
  device::Stream::borrow(device::Device::gpu(gpu), legacyDefaultStream).synchronize();
}

void bindTensors(nb::module_& module) { module.def("take_tensors", takeTensors); }

}  // namespace kiln::python

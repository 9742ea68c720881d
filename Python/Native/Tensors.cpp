#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <bit>
#include <memory>

#include "Python/Native/Binding.h"
#include "kiln/detail/Matrix.h"

namespace kiln::python {
namespace {

/// The memory of tensors. A library may drop a tensor while kernels that it queued have yet to read
/// it, so the memory goes back to Kiln's pool only after CUDA's default stream is done.
class Memory {
 public:
  explicit Memory(device::Buffer buffer)
      : buffer_(std::make_unique<device::Buffer>(std::move(buffer))),
        gpu_(buffer_->device().info().index) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() {
    try {
      awaitOthers();
    } catch (const Error&) {
      std::ignore = buffer_.release();  // NOLINT(bugprone-unused-return-value)
    }
  }

  int gpu() const { return gpu_; }

  /// @param gpu  Where to; -1 for the host.
  std::unique_ptr<Memory> copy(size_t offset, size_t bytes, int gpu) const {
    awaitOthers();
    const auto device = gpu < 0 ? device::Device::cpu() : device::Device::gpu(gpu);
    auto copied = device::Buffer::allocate(device, std::max<size_t>(bytes, 1));
    device::copy(copied.slice(0, bytes), buffer_->slice(offset, bytes));
    return std::make_unique<Memory>(std::move(copied));
  }

  /// @param code  DLPack's, for the kind of number.
  nb::ndarray<nb::array_api> array(size_t offset, const std::vector<size_t>& shape, uint8_t code,
                                   uint8_t bits) const {
    return {std::bit_cast<void*>(buffer_->slice(offset).deviceAddress()),
            shape.size(),
            shape.data(),
            nb::find(*this),
            nullptr,
            {code, bits, 1},
            gpu_ < 0 ? nb::device::cpu::value : nb::device::cuda::value,
            std::max(gpu_, 0)};
  }

 private:
  void awaitOthers() const {
    if (getpid() != process_) throw DeviceError("A forked process cannot copy a tensor of Kiln's");
    if (gpu_ >= 0) awaitDefaultStream(gpu_);
  }

  std::unique_ptr<device::Buffer> buffer_;
  int gpu_;
  pid_t process_ = getpid();
};

/// A result that lies on its device. Tensors may share it.
struct DeviceRows {
  std::shared_ptr<Result> result;
};

auto makeMatrix(detail::MatrixMaker& maker, const DeviceRows& rows, std::vector<size_t> columns,
                detail::Narrowing narrowing, bool nullIsNan, std::optional<uint64_t> seed,
                bool mayShare) {
  const nb::gil_scoped_release unlocked;
  detail::Matrix matrix =
      maker.make(rows.result, {std::move(columns), narrowing, nullIsNan, seed, mayShare});
  return std::tuple(std::make_unique<Memory>(std::move(matrix.values)), matrix.rows,
                    matrix.features);
}

}  // namespace

void awaitDefaultStream(int gpu) {
  void* const legacyDefaultStream = reinterpret_cast<void*>(1);
  device::Stream::borrow(device::Device::gpu(gpu), legacyDefaultStream).synchronize();
}

nb::object toDeviceRows(Result result) {
  return nb::cast(DeviceRows{std::make_shared<Result>(std::move(result))});
}

void bindTensors(nb::module_& module) {
  nb::enum_<detail::Narrowing>(module, "Narrowing")
      .value("NONE", detail::Narrowing::None)
      .value("FLOAT16", detail::Narrowing::Float16)
      .value("BFLOAT16", detail::Narrowing::BFloat16);
  nb::class_<Memory>(module, "Memory")
      .def_prop_ro("gpu", &Memory::gpu)
      .def("copy", &Memory::copy, WithoutGil())
      .def("array", &Memory::array);
  nb::class_<DeviceRows>(module, "DeviceRows").def("__len__", [](const DeviceRows& self) {
    return self.result->batches.at(0)->length;
  });
  nb::class_<detail::MatrixMaker>(module, "MatrixMaker")
      .def(nb::init<unsigned>())
      .def("make", makeMatrix, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg());
}

}  // namespace kiln::python

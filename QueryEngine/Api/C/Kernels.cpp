// The host's own kernels, and memory for them.

#include <algorithm>

#include "QueryEngine/Api/C/Boundary.h"

using namespace kiln;
using namespace kiln::c;

struct kiln_kernel {
  std::shared_ptr<device::DeviceKernel> code;
};

struct kiln_buffer {
  device::Buffer memory;
};

namespace {

device::Dim3 extentOf(const uint32_t (&given)[3]) {
  return {given[0], std::max(given[1], 1U), std::max(given[2], 1U)};
}

}  // namespace

kiln_status kiln_kernel_from_ir(kiln_engine* engine, const void* code, size_t bytes,
                                const char* entry, kiln_kernel** kernel) {
  return create(kernel, "kernel", [&] {
    return required(engine, "engine")
        .runtime.kernelFromIr(bytesAt(code, bytes, "code"), text(entry, "entry"));
  });
}

kiln_status kiln_kernel_from_ptx(kiln_engine* engine, const char* ptx, size_t bytes,
                                 const char* entry, kiln_kernel** kernel) {
  return create(kernel, "kernel", [&] {
    return required(engine, "engine")
        .runtime.kernelFromPtx(bytesAt(ptx, bytes, "ptx"), text(entry, "entry"));
  });
}

void kiln_kernel_free(kiln_kernel* kernel) { delete kernel; }

kiln_status kiln_kernel_launch(const kiln_kernel* kernel, const kiln_launch* launch,
                               const kiln_argument* arguments, size_t count) {
  return guarded([&] {
    std::vector<device::Argument> values;
    for (size_t i = 0; i < count; ++i) {
      const kiln_argument& argument = (&required(arguments, "arguments"))[i];
      const std::string_view value = bytesAt(argument.value, argument.bytes, "arguments[i].value");
      values.push_back(device::Argument::borrow(value.data(), value.size()));
    }
    const kiln_launch& shape = required(launch, "launch");
    required(kernel, "kernel")
        .code->launch({extentOf(shape.grid), extentOf(shape.block), shape.shared_bytes}, values);
  });
}

kiln_status kiln_kernel_wait(const kiln_kernel* kernel) {
  return guarded([&] { required(kernel, "kernel").code->stream().synchronize(); });
}

kiln_status kiln_buffer_create(kiln_engine* engine, size_t bytes, kiln_buffer** buffer) {
  return create(buffer, "buffer", [&] {
    return device::Buffer::allocate(required(engine, "engine").runtime.device(), bytes);
  });
}

void kiln_buffer_free(kiln_buffer* buffer) { delete buffer; }

kiln_status kiln_buffer_address(const kiln_buffer* buffer, uint64_t* address) {
  return guarded(
      [&] { required(address, "address") = required(buffer, "buffer").memory.deviceAddress(); });
}

kiln_status kiln_buffer_write(kiln_buffer* buffer, size_t offset, const void* from, size_t bytes) {
  return guarded([&] {
    required(buffer, "buffer").memory.write(offset, bytesAt(from, bytes, "from").data(), bytes);
  });
}

kiln_status kiln_buffer_read(const kiln_buffer* buffer, size_t offset, void* to, size_t bytes) {
  return guarded([&] {
    bytesAt(to, bytes, "to");
    required(buffer, "buffer").memory.read(offset, to, bytes);
  });
}

// The stand-in driver copies, but runs no kernel: the CPU's does the packing here.

#include <dlfcn.h>

#include <cstdlib>

#include "Tests/Device/Fixtures.h"
#include "Tests/StandInDriver/StandIn.h"
#include "kiln/kernels/Pack.h"

namespace kiln::device {
namespace {

TEST(PackAcrossGpus, ThePackedSideMayBeOnAStrangerButNotTheScatteredOne) {
  Dl_info library{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(&standin::canAddress), &library), 0);
  setenv("KILN_CUDA_DRIVER", library.dli_fname, 1);
  const Device gpu = Device::gpu(0);
  const Stream stream(gpu);
  const Packer packer(gpu, MemoryLayout::strided(3, 8, MemoryLayout::contiguous(4)));
  const Buffer far = bufferOf(Device::gpu(2), {0, 0, 0});

  packer.pack(stream, far, bufferOf(gpu, countFrom(1, 5), MemoryKind::Host));
  const Buffer back = bufferOf(gpu, {0, 0, 0, 0, 0}, MemoryKind::Host);
  packer.unpack(stream, back, far);
  stream.synchronize();
  EXPECT_THAT(back.read<int>(), testing::ElementsAre(1, 0, 3, 0, 5));

  EXPECT_NO_THROW(packer.pack(stream, far, bufferOf(Device::gpu(1), countFrom(1, 5))));
  EXPECT_ERROR(packer.pack(stream, far, bufferOf(Device::gpu(2), countFrom(1, 5))), InputError,
               "cannot address pooled memory of GPU 2");
}

}  // namespace
}  // namespace kiln::device

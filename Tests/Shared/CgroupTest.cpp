#include "Shared/Cgroup.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "Tests/Support/ScratchFolder.h"

namespace kiln {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ / path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text;
  }

  void expectLimits(std::optional<unsigned> cores, uint64_t total, uint64_t available) const {
    const Cgroup group(root_.path());
    const HostMemory memory = group.within({9000, 8000});
    EXPECT_EQ(group.cores(), cores);
    EXPECT_EQ(memory.totalBytes, total);
    EXPECT_EQ(memory.availableBytes, available);
  }

  ScratchFolder root_;
};

TEST_F(CgroupTest, TheTightestAboveTheProcessCounts) {
  expectLimits(std::nullopt, 9000, 8000);
  write("proc/self/cgroup", "0::/slurm/job/step\n");
  write("sys/fs/cgroup/slurm/job/step/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/slurm/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/slurm/other/memory.max", "1\n");
  expectLimits(std::nullopt, 9000, 8000);

  write("sys/fs/cgroup/slurm/job/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/slurm/job/memory.max", "4000\n");
  write("sys/fs/cgroup/slurm/job/memory.stat", "anon 100\nfile 3000\n");
  write("sys/fs/cgroup/slurm/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/slurm/memory.max", "6000\n");
  write("sys/fs/cgroup/slurm/memory.stat", "anon 5000\n");
  expectLimits(3, 4000, 1000);
}

TEST_F(CgroupTest, AContainerOfVersion1SeesItsGroupAtTheTop) {
  write("proc/self/cgroup", "5:cpuset:/a\n4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n0::/\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  expectLimits(std::nullopt, 9000, 8000);

  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
  write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 500\n");
  expectLimits(1, 2000, 1500);
}

}  // namespace
}  // namespace kiln

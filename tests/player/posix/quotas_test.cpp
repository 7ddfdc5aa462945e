// The CPUs and memory that Linux allows a process.
#include "src/platform/posix/quotas.h"

#include <sched.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

TEST(AvailableCpus, FollowTheAffinityMask) {
  std::jthread([] {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(sched_getcpu(), &set);
    ASSERT_EQ(sched_setaffinity(0, sizeof set, &set), 0);
    EXPECT_EQ(nnp_available_cpus(), 1);
  }).join();
}

TEST(AvailableCpus, FollowTheTightestQuota) {
  const std::filesystem::path root = testing::TempDir() + "cgroup" + std::to_string(getpid());
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota = [&](const char* membership) {
    write("membership", membership);
    return player::cpu_quota(root / "membership", root);
  };
  write("pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(quota("0::/pod/box\n"), INT_MAX);
  write("pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota("0::/pod/box\n"), 3);

  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota("2:cpu,cpuacct:/\n"), INT_MAX);
  write("cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(quota("3:cpuset:/\n"), INT_MAX);
  EXPECT_EQ(quota("3:cpuset:/\n2:cpu,cpuacct:/seen/from/the/host\n"), 2);
  std::filesystem::remove_all(root);
}

TEST(AvailableMemory, FollowsTheTightestContainerAndCountsCachedFilesAsFree) {
  const std::filesystem::path root = testing::TempDir() + "memory" + std::to_string(getpid());
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto left = [&](const char* membership) {
    write("membership", membership);
    return player::memory_quota(root / "membership", root);
  };
  write("pod/box/memory.max", "max\n");
  EXPECT_EQ(left("0::/pod/box\n"), UINT64_MAX);
  write("pod/memory.max", "1000\n");
  write("pod/memory.current", "900\n");
  write("pod/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(left("0::/pod/box\n"), 400);

  write("memory/memory.limit_in_bytes", "500\n");
  write("memory/memory.usage_in_bytes", "600\n");
  EXPECT_EQ(left("4:memory:/\n"), 0);
  write("memory/memory.stat", "active_file 1\ntotal_active_file 150\n");
  EXPECT_EQ(left("4:memory:/\n"), 50);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace nnplay::test

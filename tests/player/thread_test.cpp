// The thread pool, players on threads, and the count of CPUs.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

#include "src/platform/process.h"
#include "src/thread_pool.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

using namespace std::chrono_literals;
using player::ThreadPool;

constexpr int64_t kLarge = 300'000;

template <class Work>
void run_tasks(ThreadPool& pool, int64_t tasks, const Work& work) {
  pool.run(tasks, &work, [](const void* context, int64_t task, int thread) {
    (*static_cast<const Work*>(context))(task, thread);
  });
}

/// Runs `work` on a worker, by holding the caller in its own task until then.
template <class Work>
bool run_on_worker(ThreadPool& pool, const Work& work) {
  std::atomic<bool> done = false;
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  run_tasks(pool, 2, [&](int64_t /*task*/, int thread) {
    if (thread != 0) {
      work();
      done = true;
    }
    while (!done && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  });
  return done;
}

std::vector<float> tanh_of_ramp(Player& player, int64_t size = kLarge) {
  std::vector<float> x = ramp(size);
  for (float& value : x) value /= kLarge;
  player.run({TensorView(x, {size})});
  return output_of<float>(player);
}

TEST(ThreadPool, DoesEachTaskOnceWithOneTaskAtATimePerThread) {
  for (const int threads : {2, 3, 16}) {
    ThreadPool pool(threads);
    ASSERT_TRUE(pool.try_acquire());
    std::vector<std::atomic<bool>> busy(threads);
    for (int job = 0; job < 20'000; ++job) {
      std::vector<int> calls(job % 37);
      run_tasks(pool, std::ssize(calls), [&](int64_t task, int thread) {
        calls.at(task) += busy.at(thread).exchange(true) ? 100 : 1;
        busy[thread] = false;
      });
      ASSERT_EQ(std::ranges::count(calls, 1), calls.size());
    }
    pool.release();
  }
}

TEST(ThreadPool, ServesOneRunAtATime) {
  ThreadPool pool(2);
  EXPECT_TRUE(pool.try_acquire());
  EXPECT_FALSE(pool.try_acquire());
  pool.release();
  EXPECT_TRUE(pool.try_acquire());
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  if (nnp_available_cpus() < 2) GTEST_SKIP() << "one CPU has no workers";
  ThreadPool pool(2);
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(pool.try_acquire());
    EXPECT_TRUE(run_on_worker(pool, [] {}));
    pool.release();
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(100ms);
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 200);
  }
}

TEST(ThreadPool, WorkersFlushDenormals) {
  if (nnp_available_cpus() < 2) GTEST_SKIP() << "one CPU has no workers";
  ThreadPool pool(2);
  ASSERT_TRUE(pool.try_acquire());
  volatile float value = 0x1p-100F;
  EXPECT_TRUE(run_on_worker(pool, [&] { value = value * 0x1p-40F; }));
  EXPECT_EQ(std::bit_cast<uint32_t>(float{value}), 0);
}

TEST(Threads, PlayersShareAModelAndAPoolAndGetTheSameBits) {
  const Model model = mapping(schema::MapOp::Tanh).load();
  Player alone(model);
  const std::vector<float> expected = tanh_of_ramp(alone);

  std::vector<Player> players;
  {
    const Pool pool(3);  // its players keep it alive
    for (int i = 0; i < 4; ++i) players.emplace_back(model, nnp_player_options{.pool = pool.get()});
  }
  EXPECT_EQ(players[0].threads(), 3);
  std::vector<std::jthread> callers;
  callers.reserve(players.size());
  for (Player& player : players) {
    callers.emplace_back([&] {
      for (int64_t size = kLarge; size > 0; size /= 2) {
        const std::vector<float> y = tanh_of_ramp(player, size);
        EXPECT_TRUE(std::equal(y.begin(), y.end(), expected.begin(), expected.begin() + size));
      }
    });
  }
}

TEST(Threads, AForkedChildRunsAndFreesItsPlayer) {
  auto player = std::make_unique<Player>(mapping(schema::MapOp::Tanh).load(),
                                         nnp_player_options{.threads = 2});
  const std::vector<float> expected = tanh_of_ramp(*player);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);  // a hang ends as a failure
    const bool same = tanh_of_ramp(*player) == expected;
    player.reset();
    _exit(same ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(tanh_of_ramp(*player) == expected);
}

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

}  // namespace
}  // namespace nnplay::test

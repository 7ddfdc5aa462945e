// The thread pool, and players on threads.
#include <atomic>
#include <thread>

#include "src/platform/cpu.h"
#include "src/platform/thread_pool.h"
#include "tests/player/test_program.h"
#include "tests/system/system.h"

namespace nnplay::test {
namespace {

using namespace std::chrono_literals;
using player::ThreadPool;

constexpr int64_t kLarge = 300'000;

template <class Work>
void run_tasks(ThreadPool& pool, int64_t tasks, const Work& work) {
  pool.run(
      tasks, &work,
      [](const void* context, int64_t task, int thread) {
        (*static_cast<const Work*>(context))(task, thread);
      },
      nullptr);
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
    const auto before = cpu_time();
    std::this_thread::sleep_for(100ms);
    EXPECT_LT(cpu_time() - before, 5ms);
  }
}

TEST(ThreadPool, WorkersTreatDenormalsAsTheCallerDoes) {
  if (nnp_available_cpus() < 2) GTEST_SKIP() << "one CPU has no workers";
  ThreadPool pool(2);
  ASSERT_TRUE(pool.try_acquire());
  using enum player::Denormals;
  player::FloatMode mode;
  for (const auto denormals : {Flushed, Kept, Flushed}) {
    mode.set(denormals);
    volatile float value = 0x1p-100F;
    EXPECT_TRUE(run_on_worker(pool, [&] { value = value * 0x1p-40F; }));
    EXPECT_EQ(std::bit_cast<uint32_t>(float{value}), denormals == Kept ? 1U << 9 : 0);
  }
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

}  // namespace
}  // namespace nnplay::test

// What a player costs the process that it lives in: threads, resident memory, and after a fork.
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

int64_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

int64_t resident_bytes() {
  int64_t kibibytes = 0;  // the first entry after the heading
  std::ifstream("/proc/self/smaps_rollup").ignore(INT32_MAX, '\n').ignore(16, ':') >> kibibytes;
  return kibibytes * 1024;
}

bool negates(Player& player, const std::vector<float>& x) {
  player.run({TensorView(x, {std::ssize(x)})});
  return std::ranges::equal(player.output(0).values<float>(), x, {}, std::negate());
}

TEST(Process, GainsNoThreadUnaskedAndNoMoreThanItHasCpus) {
  const Model model = mapping(schema::MapOp::Neg).load();
  const std::vector<float> x = ramp(100'000);
  std::jthread([] {}).join();  // a sanitizer starts a thread of its own with the first
  for (const uint32_t threads : {0, 1000}) {
    const int64_t before = threads_in_process();
    Player player(model, {.threads = threads});
    EXPECT_TRUE(negates(player, x));
    EXPECT_LT(threads_in_process() - before, threads == 0 ? 1 : nnp_available_cpus());
  }
}

TEST(Process, ShrinksWhenAPlayerIsTrimmed) {
  // So large that a huge page which an emulator takes meanwhile does not show.
  constexpr int64_t kBytes = 64 << 20;
  const std::vector<float> x(kBytes / sizeof(float), 1);
  Player player(mapping(schema::MapOp::Neg).load());
  player.run({TensorView(x, {std::ssize(x)})});
  const int64_t before = resident_bytes();
  player.trim();
  EXPECT_GT(before - resident_bytes(), kBytes * 0.9);
  EXPECT_TRUE(negates(player, ramp(10)));
  EXPECT_LT(player.memory_bytes(), 1 << 16);
}

TEST(Process, DoesNotWaitForAPipeThatIsNamedAsAModel) {
  const std::string path = testing::TempDir() + "pipe" + std::to_string(getpid());
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_TRUE(fails(NNP_IO_ERROR, "not a regular file", [&] { const Model model(path); }));
  std::filesystem::remove(path);
}

TEST(Process, AForkedChildRunsAndFreesItsPlayer) {
  auto player = std::make_unique<Player>(mapping(schema::MapOp::Neg).load(),
                                         nnp_player_options{.threads = 2});
  const std::vector<float> x = ramp(300'000);
  ASSERT_TRUE(negates(*player, x));
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);  // a hang ends as a failure
    const bool right = negates(*player, x);
    player.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(negates(*player, x));
}

TEST(Process, MayForkWhileAnotherThreadRunsOnTheSamePool) {
  const Model model = mapping(schema::MapOp::Neg).load();
  const std::vector<float> x = ramp(100'000);
  const Pool pool(2);
  Player busy(model, {.pool = pool.get()});
  Player forked(model, {.pool = pool.get()});
  ASSERT_TRUE(negates(busy, x) && negates(forked, x));
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) busy.run({TensorView(x, {std::ssize(x)})});
  });
  for (int round = 0; round < 5; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(30);  // a hang ends as a failure
      _exit(negates(forked, x) ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace nnplay::test

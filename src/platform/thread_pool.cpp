// A job's tasks are dealt out as one range per thread. A thread claims tasks from the front of its
// own range, then from the back of the others'. The caller waits for claimed tasks only, so a
// worker that is asleep or has no core delays nobody.
#include "src/platform/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "src/base/message.h"
#include "src/platform/cpu.h"
#include "src/platform/process.h"

namespace nnplay::player {
namespace {

using namespace std::chrono_literals;

/// Waking a thread takes some 50 us. Within a run, a worker spins through any serial step beside
/// which that would show; after a run, only long enough to catch one that follows at once.
constexpr auto kPatienceInRun = 2ms;
constexpr auto kPatienceAfterRun = 200us;
/// Some 10 to 30 us. After that a spinning thread offers its core to whoever needs it.
constexpr int kSpinsPerYield = 512;
/// Two cache lines, since CPUs fetch them in pairs.
constexpr size_t kApart = 128;

/// Whether `ready` came true within one round of spinning.
template <class Ready>
bool spin_until(const Ready& ready) {
  for (int spin = 0; spin < kSpinsPerYield; ++spin) {
    if (ready()) return true;
    relax();
  }
  return false;
}

}  // namespace

/// A range of tasks in one word, so that claiming one is a single atomic operation.
class alignas(kApart) Share {
 public:
  static constexpr int64_t kMaxTasks = INT32_MAX;
  static constexpr int64_t kNone = -1;

  void deal(uint64_t begin, uint64_t end) {
    range_.store(end << 32 | begin, std::memory_order_release);
  }

  int64_t claim(bool from_front) {
    uint64_t range = range_.load(std::memory_order_relaxed);
    for (;;) {
      const auto begin = static_cast<uint32_t>(range);
      const auto end = static_cast<uint32_t>(range >> 32);
      if (begin == end) return kNone;
      const uint64_t rest = from_front ? range + 1 : range - (uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire)) {
        return from_front ? begin : end - 1;
      }
    }
  }

 private:
  std::atomic<uint64_t> range_ = 0;
};

struct ThreadPool::State {
  // Threads beyond the CPUs could only take turns with the others, so they are never started.
  State(int threads, int teams)
      : threads(threads), teams(teams), shares(std::min(threads, available_cpus())) {}

  ~State() {
    stopping = true;
    announce();
    for (std::thread& worker : workers) worker.join();
    delete next_team.load();
  }

  void announce() {
    ++job_number;
    if (sleeping && sleeping.exchange(false)) {
      // A worker holds the lock from its last look at the job number until it waits.
      mutex.lock();
      mutex.unlock();
      wake.notify_all();
    }
  }

  /// Returns how many tasks it did. The job is read only once a task is claimed, because from then
  /// on it cannot end.
  int64_t do_tasks(int thread, FloatMode* worker_mode = nullptr) {
    int64_t done = 0;
    size_t owner = thread;
    for (size_t visited = 0; visited < shares.size(); ++visited) {
      for (int64_t task = 0; (task = shares[owner].claim(visited == 0)) != Share::kNone; ++done) {
        if (worker_mode != nullptr) worker_mode->set(denormals);
        work(context, first_task + task, thread);
      }
      if (++owner == shares.size()) owner = 0;
    }
    return done;
  }

  void await_job_after(uint32_t seen) {
    const auto announced = [&] { return job_number != seen; };
    const auto start = std::chrono::steady_clock::now();
    while (!spin_until(announced)) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited < (taken ? kPatienceInRun : kPatienceAfterRun)) {
        std::this_thread::yield();
        continue;
      }
      std::unique_lock lock(mutex);
      wake.wait(lock, [&] {
        sleeping = true;
        return announced();
      });
    }
  }

  void serve(int thread) {
    FloatMode mode;
    for (;;) {
      const uint32_t seen = job_number;
      if (stopping) return;
      if (const int64_t done = do_tasks(thread, &mode)) {
        done_by_workers.fetch_add(done, std::memory_order_release);
      }
      await_job_after(seen);
    }
  }

  const int threads;
  /// This one, and those that may follow it.
  const int teams;
  std::atomic<ThreadPool*> next_team = nullptr;
  const uint32_t generation = fork_generation();
  std::vector<Share> shares;
  std::vector<std::thread> workers;
  std::mutex mutex;
  std::condition_variable wake;

  alignas(kApart) std::atomic<bool> taken = false;
  std::atomic<bool> sleeping = false;

  alignas(kApart) std::atomic<uint32_t> job_number = 0;
  std::atomic<bool> stopping = false;
  const void* context = nullptr;
  Work work = nullptr;
  int64_t first_task = 0;
  Denormals denormals = Denormals::Kept;

  alignas(kApart) std::atomic<int64_t> done_by_workers = 0;
};

ThreadPool::ThreadPool(int threads, int teams) : state_(std::make_unique<State>(threads, teams)) {
  try {
    for (int thread = 1; thread < state_->shares.size(); ++thread) {
      state_->workers.emplace_back(&State::serve, state_.get(), thread);
    }
  } catch (const std::system_error& error) {
    fail(NNP_OUT_OF_MEMORY, "cannot start {} threads ({}); ask for fewer", {threads, error.what()});
  }
}

ThreadPool::~ThreadPool() {
  // A forked child has no workers to join, and its copy of the lock may be held for ever.
  if (state_->generation != fork_generation()) {
    [[maybe_unused]] const State* abandoned = state_.release();
  }
}

int ThreadPool::threads() const { return state_->threads; }

ThreadPool* ThreadPool::try_acquire() {
  State& state = *state_;
  if (state.generation != fork_generation()) return nullptr;
  if (!state.taken.exchange(true, std::memory_order_acquire)) return this;
  if (state.teams == 1) return nullptr;
  try {
    const std::lock_guard lock(state.mutex);
    if (state.next_team == nullptr)
      state.next_team = new ThreadPool(state.threads, state.teams - 1);
  } catch (const std::exception&) {
    return nullptr;  // the run can go ahead alone
  }
  return state.next_team.load()->try_acquire();
}

void ThreadPool::release() { state_->taken.store(false, std::memory_order_release); }

void ThreadPool::run(int64_t tasks, const void* context, Work work,
                     void (*idle)(const void* context)) {
  State& state = *state_;
  const auto threads = static_cast<int64_t>(state.shares.size());
  for (int64_t first = 0, count = 0; first < tasks; first += count) {
    count = std::min(tasks - first, Share::kMaxTasks);
    state.context = context;
    state.work = work;
    state.first_task = first;
    state.denormals = FloatMode::current();
    state.done_by_workers.store(0, std::memory_order_relaxed);
    // Rounding up gives an odd task to the caller, which starts first.
    const auto boundary = [&](int64_t thread) { return (count * thread + threads - 1) / threads; };
    for (int64_t thread = 0; thread < threads; ++thread) {
      state.shares[thread].deal(boundary(thread), boundary(thread + 1));
    }
    state.announce();

    const int64_t claimed_by_workers = count - state.do_tasks(0);
    const auto finished = [&] { return state.done_by_workers == claimed_by_workers; };
    while (!spin_until(finished)) {
      if (idle != nullptr) idle(context);
      std::this_thread::yield();
    }
  }
}

}  // namespace nnplay::player

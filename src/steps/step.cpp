#include "src/steps/step.h"

namespace nnplay::player {

void Frame::run_tasks(int64_t tasks, const void* context, ThreadPool::Work work) const {
  if (pool == nullptr || tasks <= 1) {
    for (int64_t task = 0; task < tasks && !(task > 0 && stops(0)); ++task) work(context, task, 0);
    return;
  }
  if (interrupter == nullptr) return pool->run(tasks, context, work, nullptr);
  struct Job {
    const Frame& frame;
    const void* context;
    ThreadPool::Work work;
  } const job{*this, context, work};
  pool->run(
      tasks, &job,
      [](const void* given, int64_t task, int thread) {
        const Job& own = *static_cast<const Job*>(given);
        if (task == 0 || !own.frame.stops(thread)) own.work(own.context, task, thread);
      },
      [](const void* given) { static_cast<const Job*>(given)->frame.stops(0); });
}

}  // namespace nnplay::player

#include "src/platform/budget.h"

#include "src/base/message.h"
#include "src/platform/process.h"

namespace nnplay::player {
namespace {

uint64_t saturated_sum(uint64_t x, uint64_t y) { return x < UINT64_MAX - y ? x + y : UINT64_MAX; }

}  // namespace

Budget::Budget(const nnp_player_options& options) : limit_(options.memory_limit) {
  if (limit_ == 0 && options.allocate != nullptr) limit_ = UINT64_MAX;
}

bool Budget::allows(uint64_t bytes, uint64_t freed) {
  const uint64_t total = saturated_sum(held_ - freed, bytes);
  if (limit_ > 0) return total <= limit_;
  if (saturated_sum(untouched_, bytes) <= kUnaskedBytes) return true;
  if (!system_limit_) system_limit_ = saturated_sum(held_, available_memory());
  return total <= *system_limit_;
}

void Budget::check(uint64_t bytes, uint64_t freed) {
  if (allows(bytes, freed)) return;
  const uint64_t needed = saturated_sum(held_ - freed, bytes);
  const char* pattern =
      limit_ > 0 ? "the model needs at least {} bytes of memory, but memory_limit is {}; raise it "
                   "(--memory-limit), or give smaller inputs"
                 : "the model needs at least {} bytes of memory, but only {} are free; give "
                   "smaller inputs, or set memory_limit (--memory-limit) to try anyway";
  // More may be free by the next try.
  const uint64_t limit = std::exchange(system_limit_, std::nullopt).value_or(limit_);
  throw Error(NNP_OUT_OF_MEMORY, formatted(pattern, {needed, limit}), needed);
}

}  // namespace nnplay::player

#include "converter/base/budget.h"

#include <algorithm>
#include <utility>

#include "converter/base/error.h"
#include "converter/base/progress.h"

namespace nnplay::converter {
namespace {

/// A weight may be widened, and then scaled or normalised in a few steps.
constexpr int64_t kFoldedCopies = 16;
/// Some tens of milliseconds' work.
constexpr int64_t kFreelyFoldedBytes = int64_t{32} << 20;

thread_local Limits limits_of_thread;
thread_local Meter* meter_of_thread = nullptr;

}  // namespace

LimitsInForce::LimitsInForce(const Limits& limits) : outer_(limits_of_thread) {
  if (std::min({limits.max_nodes, limits.max_constant_bytes, limits.max_arena_bytes}) < 1 ||
      !(limits.max_run_seconds > 0)) {
    refuse("each of a conversion's limits must be above 0");
  }
  limits_of_thread = limits;
}

LimitsInForce::~LimitsInForce() { limits_of_thread = outer_; }

const Limits& current_limits() { return limits_of_thread; }

Meter::Meter(int64_t model_bytes)
    : outer_(std::exchange(meter_of_thread, this)), folded_bytes_(-kFoldedCopies * model_bytes) {}

Meter::~Meter() { meter_of_thread = outer_; }

void Meter::count_nodes(int64_t count) {
  if (meter_of_thread != nullptr) check_node_count(meter_of_thread->nodes_ += count);
}

void Meter::count_folded_bytes(int64_t bytes) {
  if (meter_of_thread == nullptr) return;
  meter_of_thread->folded_bytes_ += bytes;
  if (meter_of_thread->folded_bytes_ <= limits_of_thread.max_constant_bytes) return;
  refuse(
      "the constants that have been worked out so far take more than the limit of {} bytes; raise "
      "it with --max-constant-bytes",
      limits_of_thread.max_constant_bytes);
}

void Meter::count_given_bytes(int64_t bytes) { count_folded_bytes(-kFoldedCopies * bytes); }

bool Meter::has_folded_much() {
  return meter_of_thread != nullptr && meter_of_thread->folded_bytes_ > kFreelyFoldedBytes;
}

void check_node_count(int64_t nodes) {
  if (nodes <= limits_of_thread.max_nodes) return;
  refuse(
      "with functions inlined and loops unrolled, the model needs more than the limit of {} nodes; "
      "raise it with --max-nodes",
      limits_of_thread.max_nodes);
}

void check_constant_size(int64_t count, int64_t element_size, int64_t source_count) {
  if (count <= source_count || count * element_size <= limits_of_thread.max_constant_bytes) return;
  refuse("it makes a constant of {} bytes, and the limit is {}; raise it with --max-constant-bytes",
         count * element_size, limits_of_thread.max_constant_bytes);
}

void check_arena_size(int64_t bytes, std::string_view what) {
  if (bytes <= limits_of_thread.max_arena_bytes) return;
  refuse("{} takes {} bytes, and the limit is {}; raise it with --max-arena-bytes", what, bytes,
         limits_of_thread.max_arena_bytes);
}

nnp_load_options unlimited_load(std::span<const nnp_layer* const> layers) {
  return {.struct_size = sizeof(nnp_load_options),
          .layers = layers.data(),
          .layer_count = static_cast<uint32_t>(layers.size()),
          .max_steps = UINT64_MAX,
          .max_registers = UINT64_MAX};
}

nnp_run_options limited_run() {
  // A year, which no clock's arithmetic overflows on.
  constexpr double kLongestUs = 365 * 24 * 3600e6;
  const double timeout_us = std::clamp(limits_of_thread.max_run_seconds * 1e6, 1.0, kLongestUs);
  return {.struct_size = sizeof(nnp_run_options),
          .timeout_us = static_cast<uint64_t>(timeout_us),
          .max_loop_trips = UINT64_MAX,
          .should_stop = ProgressInForce::stops_run};
}

void refuse_if_stopped(nnp_code code, std::string_view run) {
  ProgressInForce::rethrow_from_run();
  if (code != NNP_DEADLINE_EXCEEDED) return;
  refuse("{} has not ended within the limit of {:g} s; raise it with --max-run-seconds", run,
         limits_of_thread.max_run_seconds);
}

}  // namespace nnplay::converter

#include "src/run/player.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "schema/fields.h"
#include "schema/file_header.h"
#include "src/base/count_limits.h"
#include "src/base/sized_struct.h"
#include "src/platform/cpu.h"

namespace nnplay::player {
namespace {

using Contents = Memories::Contents;

/// Preparing has no deadline, so it follows a loop that does not depend on data for this many
/// segments, or this many steps beyond the model's own, and no further.
constexpr int kMaxPreparedSegments = 1 << 16;
constexpr int64_t kMaxPreparedSteps = 1 << 20;
/// It follows this many ways out of branches that do.
constexpr int kMaxGuesses = 16;

/// Holds the pool for one run, if there is one and it is free.
class PoolLease {
 public:
  explicit PoolLease(ThreadPool* pool) : pool_(pool != nullptr ? pool->try_acquire() : nullptr) {}
  PoolLease(const PoolLease&) = delete;
  ~PoolLease() {
    if (pool_ != nullptr) pool_->release();
  }

  ThreadPool* pool() const { return pool_; }

 private:
  ThreadPool* pool_;
};

std::vector<uint32_t> symbols_set_by_runs(const schema::Program& program) {
  std::vector<uint32_t> symbols;
  for (const schema::Segment* segment : *program.segments()) {
    for (const schema::Move* move : items(segment->moves())) symbols.push_back(move->to());
    for (const schema::Step* step : items(segment->steps())) {
      if (const schema::LoadRegisters* load = step->operation_as_LoadRegisters()) {
        for (const uint32_t symbol : *load->registers()) symbols.push_back(symbol);
      }
    }
  }
  return symbols;
}

/// The last step of a segment, if that is what it is.
const schema::LoadRegisters* load_of(const schema::Segment& segment) {
  const auto& steps = items(segment.steps());
  return steps.size() == 0 ? nullptr : steps[steps.size() - 1]->operation_as_LoadRegisters();
}

/// If this segment ends by reading one number, and the next one forks, that number's register.
std::optional<uint32_t> flag_of_branch(const schema::Program& program, uint32_t index) {
  const auto& segments = *program.segments();
  if (index >= segments.size()) return std::nullopt;
  const uint32_t next = segments[index]->next();
  if (next >= segments.size()) return std::nullopt;
  const schema::LoadRegisters* load = load_of(*segments[index]);
  const schema::Segment& fork = *segments[next];
  const bool forks =
      fork.next() > next && fork.otherwise() > next && fork.otherwise() < segments.size();
  if (load == nullptr || load->registers()->size() != 1 || !forks) return std::nullopt;
  return load->registers()->Get(0);
}

std::span<const nnp_buffer* const> output_buffers(const nnp_run_options& options, size_t count) {
  if (options.output_count == 0) return {};
  if (options.output_count != count) {
    fail(NNP_INVALID_ARGUMENT, "expected {} output buffers or none, got {}",
         {count, options.output_count});
  }
  if (options.outputs == nullptr) fail(NNP_INVALID_ARGUMENT, "the list of output buffers is null");
  const std::span buffers(options.outputs, count);
  for (const nnp_buffer* buffer : buffers) {
    if (buffer == nullptr) continue;
    refuse_newer_fields(*buffer, "an output buffer");
    if (buffer->struct_size < sizeof(nnp_buffer)) {
      fail(NNP_INVALID_ARGUMENT, "set each output buffer's struct_size to sizeof(nnp_buffer)");
    }
  }
  return buffers;
}

int64_t whole_cache_lines(int64_t bytes) {
  return checked_add(bytes, kAlignment - 1) & -kAlignment;
}

}  // namespace

[[gnu::cold]] Player::Player(std::shared_ptr<const Model> model, std::shared_ptr<ThreadPool> pool,
                             const nnp_player_options& options)
    : model_(std::move(model)),
      pool_(std::move(pool)),
      machine_{choose_kernels(options.isa), pool_ ? pool_->threads() : 1},
      memories_(*model_, options),
      registers_(initial_registers(model_->program())),
      run_symbols_(symbols_set_by_runs(model_->program())),
      inputs_(*model_),
      outputs_(*model_),
      states_(*model_),
      seed_(model_->program(), options),
      frame_{.kernels = &machine_.kernels,
             .blocks = memories_.table(),
             .registers = registers_.data(),
             .seed = &seed_} {
  run_symbols_.take(registers_);
  segments_.reserve(model_->program().segments()->size());
  uint32_t first_step = 0;
  for (const schema::Segment* segment : *model_->program().segments()) {
    segments_.emplace_back(*model_, *segment, first_step, memories_.budget());
    first_step += items(segment->steps()).size();
    for (const uint32_t target : {segment->next(), segment->otherwise()}) {
      if (target < segments_.size()) segments_[target].mark_as_loop_head();
    }
  }
  if (!segments_.empty()) segments_.back().find_point_of_no_return();
}

void Player::start() {
  outputs_.hide();
  outputs_.unplace(memories_);
  run_symbols_.restore(registers_);
  arena_bytes_ = 0;
}

inline Segment& Player::enter(uint32_t index, Contents arena) {
  Segment& segment = segments_[index];
  if (!segment.resume(registers_)) bind(segment, arena);
  arena_bytes_ = std::max(arena_bytes_, segment.needs().arena);
  return segment;
}

void Player::run(InputList inputs, const nnp_run_options& options) {
  start();
  const auto buffers = output_buffers(options, model_->outputs().size());
  FloatMode mode;
  RunMonitor monitor(options, mode);
  inputs_.accept(inputs, registers_, memories_);
  states_.check_intact();
  states_.enter(registers_, memories_);

  const PoolLease lease(pool_.get());
  frame_.pool = lease.pool();
  frame_.interrupter = nullptr;
  Contents arena = Contents::Discard;
  uint64_t trips = 0;
  for (uint32_t index = 0; index < segments_.size(); arena = Contents::Keep) {
    if (segments_[index].heads_loop()) kTripLimit.check(++trips, options.max_loop_trips);
    Segment& segment = enter(index, arena);
    if (options.place_output != nullptr && &segment == &segments_.back() && segment.ends_run() &&
        !segment.loads_registers()) {
      mode.set(Denormals::Kept);
      outputs_.place(options, segment, registers_, memories_);
    }
    try {
      segment.run(frame_, monitor, mode);
    } catch (...) {
      if (&segment == &segments_.back()) states_.lose_those_written_by(segment);
      throw;
    }
    index = segment.leave(registers_);
  }
  states_.leave(registers_, memories_);
  memories_.budget().settle();

  outputs_.publish(registers_, memories_, /*with_data=*/true);
  if (!buffers.empty()) outputs_.copy_to(buffers);
}

void Player::prepare(InputList inputs) {
  start();
  inputs_.accept_shapes(inputs, registers_, memories_);
  states_.enter(registers_, memories_);

  const FloatMode mode;
  rehearse_turns_of_clock();
  const uint32_t stopped = rehearse(0);
  const bool ends = stopped >= segments_.size();
  if (ends) {
    rehearse_last_run();
  } else {
    int guesses_left = kMaxGuesses;
    rehearse_branches(stopped, guesses_left);
    if (guesses_left < kMaxGuesses) rehearse_again();
  }
  memories_.touch_pages();
  memories_.budget().settle();

  if (ends) {
    outputs_.publish(registers_, memories_, /*with_data=*/false);
  } else {
    outputs_.publish_fixed_shapes();
  }
}

uint32_t Player::rehearse(uint32_t next) {
  int64_t steps_left = std::ssize(model_->steps()) + kMaxPreparedSteps;
  return rehearse(next, steps_left);
}

uint32_t Player::rehearse(uint32_t next, int64_t& steps_left) {
  for (int count = 0; next < segments_.size() && count < kMaxPreparedSegments; ++count) {
    steps_left -= std::max<int64_t>(segments_[next].step_count(), 1);
    if (steps_left < 0) break;
    Segment& segment = enter(next, Contents::Discard);
    if (const schema::LoadRegisters* load = load_of(*model_->program().segments()->Get(next))) {
      if (!load->only_shortens()) break;
      for (const uint32_t symbol : *load->registers()) registers_[symbol] = INT32_MAX;
    }
    next = segment.leave(registers_);
  }
  return next;
}

void Player::rehearse_branches(uint32_t stopped, int& guesses_left) {
  const std::optional<uint32_t> flag = flag_of_branch(model_->program(), stopped);
  // Under a limit, a branch that is never taken could use up what the other one needs.
  if (!flag || memories_.budget().is_tight()) return;
  const std::vector<int64_t> before = registers_;
  for (int64_t guess = 0; guess < 2 && guesses_left > 0; ++guess) {
    --guesses_left;
    std::ranges::copy(before, registers_.begin());
    registers_[*flag] = guess;
    try {
      rehearse_branches(rehearse(segments_[stopped].leave(registers_)), guesses_left);
    } catch (const Error&) {
      continue;  // only a run that goes this way may fail
    }
  }
}

void Player::rehearse_last_run() {
  if (!states_.grow_towards_bounds(registers_)) return;
  try {
    // A first run also sets sizes that then stay, such as a batch's. The second shows what grows.
    const std::vector<int64_t> before = registers_;
    rehearse(0);
    if (states_.skip_to_last_run(before, registers_)) rehearse(0);
  } catch (const Error& error) {
    // An input, such as a mask, may have to grow with the state. That shape is not prepared for.
    if (error.code != NNP_INVALID_INPUT) throw;
  }
  rehearse_again();
}

[[gnu::cold]] void Player::rehearse_turns_of_clock() {
  const std::optional<States::Clock> clock = states_.clock();
  if (!clock) return;
  // From the end, since the tensors are longest after the warm-up.
  int64_t steps_left = kMaxPreparedSteps;
  for (int64_t turn = clock->last; turn >= clock->first && steps_left-- > 0; --turn) {
    registers_[clock->symbol] = turn;
    try {
      rehearse(0, steps_left);
    } catch (const Error& error) {
      if (error.code != NNP_INVALID_INPUT) throw;
      steps_left = 0;  // these inputs do not suit every turn
    }
    run_symbols_.restore(registers_);
    states_.enter(registers_, memories_);
  }
}

void Player::rehearse_again() {
  run_symbols_.restore(registers_);
  states_.enter(registers_, memories_);
  rehearse(0);
}

void Player::bind(Segment& segment, Contents arena) {
  try {
    segment.bind(machine_, registers_, memories_);
    // Set first, so that a caller whose arena is too small can ask for the size.
    arena_bytes_ = std::max(arena_bytes_, segment.needs().arena);
    memories_.reserve(Memories::kArena, segment.needs().arena, arena);
    reserve_scratch(segment.needs());
  } catch (const Error& error) {
    // What was reserved for sizes that cannot be had would only be in the way of smaller ones.
    error.code == NNP_OUT_OF_MEMORY ? release_memory() : unbind();
    throw;
  } catch (...) {
    unbind();  // a block that failed to grow may be gone, and other segments relied on it
    throw;
  }
}

void Player::reserve_scratch(const Needs& needs) {
  int64_t& stride = frame_.thread_scratch_stride;
  stride = std::max(stride, whole_cache_lines(needs.thread_scratch));
  shared_scratch_bytes_ = std::max(shared_scratch_bytes_, whole_cache_lines(needs.shared_scratch));
  memories_.reserve(Memories::kScratch,
                    checked_add(shared_scratch_bytes_, checked_mul(stride, machine_.threads)),
                    Contents::Discard);
  frame_.shared_scratch = memories_.data(Memories::kScratch);
  frame_.thread_scratch = frame_.shared_scratch + shared_scratch_bytes_;
}

void Player::unbind() {
  for (Segment& segment : segments_) segment.unbind();
  outputs_.unbind();
  frame_.thread_scratch_stride = 0;
  shared_scratch_bytes_ = 0;
}

void Player::release_memory() {
  unbind();
  for (Segment& segment : segments_) segment.trim();
  memories_.trim();
}

void Player::trim() {
  release_memory();
  states_.trim(memories_);
}

const nnp_step_profile* Player::step_profile(uint32_t index) {
  if (index >= model_->steps().size()) return nullptr;
  const auto after = std::ranges::upper_bound(segments_, index, {}, &Segment::first_step);
  profile_ = std::prev(after)->profile(index, profile_description_);
  return &profile_;
}

}  // namespace nnplay::player

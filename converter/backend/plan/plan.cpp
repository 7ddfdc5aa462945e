#include "converter/backend/plan/plan.h"

#include <algorithm>

#include "converter/backend/plan/arena.h"
#include "converter/base/budget.h"
#include "converter/base/progress.h"
#include "schema/file_header.h"

namespace nnplay::converter {
namespace {

/// The number of each segment's first step, and then the number of steps.
std::vector<int> segment_starts(const Program& program) {
  std::vector<int> starts = {0};
  for (const Segment& segment : program.segments) {
    starts.push_back(starts.back() + static_cast<int>(segment.steps.size()));
  }
  return starts;
}

}  // namespace

std::vector<Lifetime> lifetimes_of(const Program& program) {
  std::vector<Lifetime> lifetimes(program.buffers.size());
  const std::vector<int> starts = segment_starts(program);
  const int segments = static_cast<int>(program.segments.size());
  const auto use = [&](const std::vector<View>& views, int time, int segment) {
    for (const View& view : views) {
      if (!view) continue;
      Lifetime& lifetime = lifetimes[view.buffer];
      if (lifetime.first < 0) lifetime = {time, time, segment};
      lifetime.last = time;
    }
  };
  for (int segment = 0; segment < segments; ++segment) {
    int time = starts[segment];
    for (const Step& step : program.segments[segment].steps) {
      use(step.reads, time, segment);
      use(step.writes, time++, segment);
    }
  }
  use(program.outputs, starts.back(), segments - 1);

  for (int segment = 0; segment < segments; ++segment) {
    const int head = std::min(program.segments[segment].next, program.segments[segment].otherwise);
    if (head > segment) continue;
    for (Lifetime& lifetime : lifetimes) {
      if (lifetime.first >= 0 && lifetime.first < starts[head] && lifetime.last >= starts[head]) {
        lifetime.last = std::max(lifetime.last, starts[segment + 1]);
      }
    }
  }
  return lifetimes;
}

PlanSummary plan(Program& program) {
  place_parts(program);
  update_states_in_place(program);
  overwrite_dead_inputs(program);

  const std::vector<Lifetime> lifetimes = lifetimes_of(program);
  std::vector<Tenant> tenants;
  std::vector<int> buffers;
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    const Buffer& buffer = program.buffers[i];
    const Lifetime& lifetime = lifetimes[i];
    if (buffer.memory != Memory::Arena || lifetime.first < 0) continue;
    tenants.push_back({.size = ceil_div(buffer.bytes, kAlignment) * kAlignment,
                       .first = lifetime.first,
                       .last = lifetime.last,
                       .known_from = buffer.bytes.from_data() ? lifetime.segment : 0});
    buffers.push_back(i);
  }
  for (auto output = std::ssize(program.outputs); output > 0; --output) {
    const int index = program.outputs[output - 1].buffer;
    const bool is_last = lifetimes[index].segment + 1 == std::ssize(program.segments);
    Buffer& buffer = program.buffers[index];
    if (buffer.memory == Memory::Arena && is_last) buffer.block = static_cast<int>(output);
  }
  const std::vector<Dim> offsets = arrange_arena(tenants);

  std::vector<Dim> ends(program.buffers.size());
  for (size_t i = 0; i < tenants.size(); ++i) {
    program.buffers[buffers[i]].offset = offsets[i];
    ends[buffers[i]] = offsets[i] + tenants[i].size;
  }
  PlanSummary summary{.live_bytes = most_alive(tenants)};
  for (Segment& segment : program.segments) {
    std::vector<Dim> reached = {0};
    const auto reach = [&](const std::vector<View>& views) {
      for (const View& view : views) {
        if (view) reached.push_back(ends[view.buffer]);
      }
    };
    for (const Step& step : segment.steps) {
      ProgressInForce::heartbeat();
      reach(step.reads);
      reach(step.writes);
    }
    if (&segment == &program.segments.back()) reach(program.outputs);
    segment.arena_bytes = max(std::move(reached));
    check_arena_size(segment.arena_bytes.min(), "the arena");
    summary.arena_bytes = std::max(summary.arena_bytes, segment.arena_bytes.typical());
  }
  return summary;
}

}  // namespace nnplay::converter

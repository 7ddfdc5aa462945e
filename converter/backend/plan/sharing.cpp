// Merging buffers, so that copies vanish and the working set stays small.
#include <algorithm>
#include <optional>
#include <ranges>
#include <span>

#include "converter/backend/plan/plan.h"
#include "converter/base/progress.h"
#include "schema/operands.h"

namespace nnplay::converter {
namespace {

/// Every view of each buffer. They stay valid until steps are added or removed.
std::vector<std::vector<View*>> views_by_buffer(Program& program) {
  std::vector<std::vector<View*>> views(program.buffers.size());
  const auto add = [&](std::vector<View>& list) {
    for (View& view : list) {
      if (view) views[view.buffer].push_back(&view);
    }
  };
  for (Segment& segment : program.segments) {
    for (Step& step : segment.steps) {
      add(step.reads);
      add(step.writes);
    }
  }
  add(program.outputs);
  return views;
}

void drop_idle_copies(Program& program) {
  for (Segment& segment : program.segments) {
    std::erase_if(segment.steps, [](const Step& step) {
      return step.operation.AsCopy() != nullptr &&
             step.reads[operands::kX].buffer == step.writes[operands::kY].buffer &&
             step.reads[operands::kX].offset == step.writes[operands::kY].offset &&
             step.reads[operands::kX].strides == step.writes[operands::kY].strides;
    });
  }
}

/// How a whole buffer lies inside another: in rows of `length` elements, `pitch` apart. Without a
/// pitch it is in one piece.
struct Placement {
  int buffer;
  Dim offset;
  Dim length = 1;
  std::optional<Dim> pitch;
};

std::optional<Placement> placement_of(const View& from, const View& to) {
  Placement placement{to.buffer, to.offset};
  Dim expected = 1;
  const Order order = order_of(from);
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (from.shape[*axis] == 1) continue;
    if (to.strides[*axis] != expected) {
      // Rows of one element would leave the producer with no contiguous axis.
      if (placement.pitch || placement.length == 1) return std::nullopt;
      placement.pitch = expected = to.strides[*axis];
    }
    expected *= from.shape[*axis];
    if (!placement.pitch) placement.length = expected;
  }
  return placement;
}

/// The same elements in the new place, if no axis of the view runs from one row into the next.
std::optional<View> readdressed(View view, const Placement& placement) {
  view.buffer = placement.buffer;
  if (!placement.pitch) {
    view.offset += placement.offset;
    return view;
  }
  const Dim row = floor_div(view.offset, placement.length);
  const Dim column = view.offset - row * placement.length;
  if (!column.is_constant()) return std::nullopt;
  view.offset = placement.offset + row * *placement.pitch + column;
  Dim reach = column;
  for (int axis = 0; axis < view.rank(); ++axis) {
    Dim& stride = view.strides[axis];
    if (view.shape[axis] == 1) continue;
    if (const std::optional<Dim> rows = exact_div(stride, placement.length)) {
      stride = *rows * *placement.pitch;
    } else if (stride.typical() > 0 && (stride.min() >= 0 || exact_div(placement.length, stride))) {
      reach += (view.shape[axis] - 1) * stride;
    } else {
      return std::nullopt;
    }
  }
  return at_most(reach + 1, placement.length) ? std::optional(view) : std::nullopt;
}

/// Whether a step that reads `x` and writes `y` touches each element in the same place in both.
bool lie_alike(const View& x, const View& y) {
  if (x.type != y.type || x.offset != y.offset || x.shape != y.shape) return false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] != 1 && x.strides[axis] != y.strides[axis]) return false;
  }
  return true;
}

/// Those that the caller or a user's layer sees.
std::vector<bool> buffers_kept_dense(const Program& program) {
  std::vector<bool> dense(program.buffers.size());
  for (const View& output : program.outputs) dense[output.buffer] = true;
  for (const Segment& segment : program.segments) {
    for (const Step& step : segment.steps) {
      if (step.operation.AsExternal() == nullptr) continue;
      for (const auto* operands : {&step.reads, &step.writes}) {
        for (const View& view : *operands) {
          if (view) dense[view.buffer] = true;
        }
      }
    }
  }
  return dense;
}

}  // namespace

void place_parts(Program& program) {
  std::vector<std::vector<View*>> views = views_by_buffer(program);
  const std::vector<Lifetime> lifetimes = lifetimes_of(program);
  std::vector<bool> stays_dense = buffers_kept_dense(program);

  const auto place = [&](Step& step, int segment) {
    ProgressInForce::heartbeat();
    const int source = step.reads[operands::kX].buffer;
    const View to = step.writes[operands::kY];
    // In an earlier segment, the size of the whole may not be known yet.
    if (program.buffers[source].memory != Memory::Arena || lifetimes[source].segment != segment ||
        source == to.buffer || !program.covers_buffer(step.reads[operands::kX])) {
      return;
    }
    const std::optional<Placement> placement = placement_of(step.reads[operands::kX], to);
    if (!placement || (placement->pitch && stays_dense[source])) return;

    std::vector<View> moved;
    for (const View* view : views[source]) {
      const std::optional<View> result = readdressed(*view, *placement);
      if (!result || view->type != to.type) return;
      moved.push_back(*result);
    }
    for (size_t i = 0; i < moved.size(); ++i) *views[source][i] = std::move(moved[i]);
    views[to.buffer].insert(views[to.buffer].end(), views[source].begin(), views[source].end());
    views[source] = {};
    stays_dense[to.buffer] = stays_dense[to.buffer] || stays_dense[source];
    step.reads[operands::kX] = to;
  };

  // In a long chain, each part would move all those before it again. So parts with many views wait,
  // and are then placed from the outermost inwards, each once.
  constexpr size_t kManyViews = 128;
  std::vector<std::pair<Step*, int>> waiting;
  for (int segment = 0; segment < std::ssize(program.segments); ++segment) {
    for (Step& step : program.segments[segment].steps) {
      if (!step.places_part) continue;
      if (views[step.reads[operands::kX].buffer].size() > kManyViews) {
        waiting.emplace_back(&step, segment);
      } else {
        place(step, segment);
      }
    }
  }
  for (const auto& [step, segment] : waiting | std::views::reverse) place(*step, segment);
  drop_idle_copies(program);
}

void update_states_in_place(Program& program) {
  if (program.states.empty()) return;
  const std::vector<std::vector<View*>> views = views_by_buffer(program);
  const std::vector<Lifetime> lifetimes = lifetimes_of(program);
  // The last segment runs once, and is the only one that may overwrite a state.
  const int segment = static_cast<int>(program.segments.size()) - 1;
  const std::span<Step> steps = program.segments.back().steps;
  const auto is_in = [](int buffer) {
    return [buffer](const View& view) { return view.buffer == buffer; };
  };
  const auto first_writer = [&](int buffer) {
    return std::ranges::find_if(
        steps, [&](const Step& step) { return std::ranges::any_of(step.writes, is_in(buffer)); });
  };

  for (const State& state : program.states) {
    const int place = state.value.buffer;
    const auto store = first_writer(place);
    if (state.appended_axis || store == steps.end()) continue;
    const View value = store->reads[operands::kX];
    if (program.buffers[value.buffer].memory != Memory::Arena ||
        lifetimes[value.buffer].segment != segment || !program.covers_buffer(value) ||
        !lie_alike(value, store->writes[operands::kY]) ||
        std::ranges::any_of(program.outputs, is_in(value.buffer))) {
      continue;
    }
    const auto producer = first_writer(value.buffer);
    const auto needs_old_value = [&](const Step& step) {
      const bool by_element = &step == &*producer &&
                              step.writes[operands::kY].buffer == value.buffer &&
                              (step.operation.AsMap() || step.operation.AsCopy());
      return std::ranges::any_of(step.reads, [&](const View& read) {
        return read.buffer == place && !(by_element && lie_alike(read, step.writes[operands::kY]));
      });
    };
    if (std::any_of(producer, steps.end(), needs_old_value)) continue;
    for (View* view : views[value.buffer]) view->buffer = place;
    store->reads[operands::kX] = store->writes[operands::kY];
  }
  drop_idle_copies(program);
}

void overwrite_dead_inputs(Program& program) {
  std::vector<std::vector<View*>> views = views_by_buffer(program);
  std::vector<Lifetime> lifetimes = lifetimes_of(program);
  const auto is_whole_arena_buffer = [&](const View& view) {
    return program.buffers[view.buffer].memory == Memory::Arena && program.covers_buffer(view);
  };

  int time = -1;
  for (Segment& segment : program.segments) {
    for (Step& step : segment.steps) {
      ProgressInForce::heartbeat();
      ++time;
      if (step.operation.AsMap() == nullptr && step.operation.AsCopy() == nullptr) continue;
      const View y = step.writes[operands::kY];
      if (lifetimes[y.buffer].first != time || !is_whole_arena_buffer(y)) continue;
      const auto can_be_overwritten = [&](const View& x) {
        return lifetimes[x.buffer].last == time && lie_alike(x, y) && is_whole_arena_buffer(x) &&
               std::all_of(step.reads.begin(), step.reads.end(), [&](const View& other) {
                 return other.buffer != x.buffer || lie_alike(other, y);
               });
      };
      const auto x = std::find_if(step.reads.begin(), step.reads.end(), can_be_overwritten);
      if (x == step.reads.end()) continue;
      x->strides = y.strides;
      lifetimes[x->buffer].last = lifetimes[y.buffer].last;
      for (View* view : views[y.buffer]) view->buffer = x->buffer;
    }
  }
  drop_idle_copies(program);
}

}  // namespace nnplay::converter

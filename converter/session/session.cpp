#include "converter/session/session.h"

#include <algorithm>

#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/convert.h"
#include "converter/import/boundary/labels.h"
#include "converter/session/optimized_file.h"
#include "converter/session/process.h"

namespace nnplay::session {
namespace {

/// Each variant has weights of its own. The last one is kept whatever its size.
constexpr size_t kMostVariants = 32;
constexpr uint64_t kMostVariantBytes = uint64_t{1} << 30;
/// A larger model is cut to some outputs only the second time, so that its first result is early.
constexpr uint64_t kQuickWeightBytes = 8 << 20;

/// Whether the options leave the ports as the ONNX model has them, and hold nothing of the
/// caller's.
bool allows_variants(const ConvertOptions& options) {
  return options.images.empty() && options.channels_last.empty() && options.states.empty() &&
         !options.stream && !options.decoder && !options.calibration;
}

std::string listed(const std::vector<Port>& ports, const auto& is_listed) {
  std::string names;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (is_listed(i)) names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", ports[i].name);
  }
  return names;
}

[[noreturn]] void refuse_name(std::string_view name, const char* role,
                              const std::vector<Port>& ports) {
  throw Error(NNP_INVALID_ARGUMENT,
              fmt::format("the model has no {} \"{}\"; it has {}", role, name,
                          ports.empty() ? "none" : listed(ports, [](size_t) { return true; })));
}

/// The player checks the rest, but never sees an input that is frozen.
void check_type(const Port& port, const TensorView& feed) {
  if (feed.type() == port.type) return;
  throw Error(NNP_INVALID_INPUT, fmt::format("input \"{}\": expected {}, got {}", port.name,
                                             nnp_type_name(port.type), nnp_type_name(feed.type())));
}

}  // namespace

// ---- Opening ----

Session::Session(const OnnxSource& source, Settings settings) : settings_(std::move(settings)) {
  const Model::Layers layers = settings_.conversion.layers;
  if (!is_compiled(source)) {
    open_onnx(source);
  } else if (source.bytes()) {
    open_compiled(std::make_shared<Model>(*source.bytes(), 0, layers));
  } else {
    open_compiled(std::make_shared<Model>(source.name(), 0, layers));
  }
  finish_opening();
}

Session::Session(std::shared_ptr<const Model> model, Settings settings)
    : settings_(std::move(settings)) {
  open_compiled(std::move(model));
  finish_opening();
}

void Session::open_compiled(std::shared_ptr<const Model> model) {
  if (!settings_.initializers.empty()) {
    converter::refuse(
        "the model is compiled already, so \"{}\" cannot be replaced; open its ONNX file",
        settings_.initializers.begin()->first);
  }
  description_.metadata.producer = model->producer();
  describe_as_compiled(*model, description_);
  whole_ = std::make_shared<Variant>(std::move(model), description_);
}

void Session::open_onnx(const OnnxSource& source) {
  ConvertOptions& options = settings_.conversion;
  const converter::LimitsInForce limits(options.limits);
  const OnnxSource onnx = with_inputs_for(source, {});
  for (const auto& [name, value] : settings_.initializers) options.constants.emplace(name, value);
  if (!settings_.free_dimensions.empty()) {
    for (const Port& input : describe(converter::read_onnx(onnx)).inputs) {
      for (const Axis& axis : input.shape.value_or(std::vector<Axis>{})) {
        const auto size = settings_.free_dimensions.find(axis.name);
        if (size == settings_.free_dimensions.end()) continue;
        options.dims.emplace(axis.name, SizeRange{size->second, size->second});
      }
    }
  }

  std::vector<std::string> paths;
  const auto take_note = [&](const converter::OnnxModel& model, auto&...) {
    description_ = describe(model);
    paths = model.paths;
    node_count_ = model.graph->nodes().size();
  };
  std::shared_ptr<const Model> model;
  try {
    model =
        std::make_shared<Model>(converter::convert_to_model(onnx, options, &summary_, take_note));
    describe_as_compiled(*model, description_);
  } catch (const NeedsInputs& error) {
    const auto& [values, shapes] = error.needs();
    if (!allows_variants(options) || (values.empty() && shapes.empty())) throw;
    converter::OnnxModel declared = converter::read_onnx(onnx, options.outputs);
    converter::carry_labels(declared);
    take_note(declared);
    std::erase_if(description_.inputs,
                  [&](const Port& port) { return options.constants.contains(port.name); });
  }

  if (!allows_variants(options)) {
    description_.initializers.clear();
  } else if (!model || description_.outputs.size() > 1 || !description_.initializers.empty()) {
    source_.emplace(source, paths, /*is_vital=*/!model);
  }
  if (!settings_.optimized_path.empty()) {
    warning_ = write_optimized_file(settings_.optimized_path, source, paths, model.get());
  }
  if (model) whole_ = std::make_shared<Variant>(model, description_);
  options.progress = nullptr;
  options.calibration = nullptr;
}

void Session::finish_opening() {
  if (settings_.threads == 0) settings_.threads = nnp_available_cpus();
  for (size_t i = 0; i < description_.feed_count(); ++i) {
    feed_numbers_.emplace(description_.feed(i).name, i);
  }
  for (size_t i = 0; i < description_.outputs.size(); ++i) {
    output_numbers_.emplace(description_.outputs[i].name, i);
  }
  // What no player can do shows now. A model with states needs a player that its caller keeps.
  if (whole_ && whole_->model()->state_count() == 0) whole_->give_back(seat_for(*whole_));
}

OnnxSource Session::with_inputs_for(const OnnxSource& source,
                                    const Assumptions& assumptions) const {
  std::set<std::string> names;
  for (const auto& entry : settings_.initializers) names.insert(entry.first);
  for (const size_t feed : assumptions.initializers) names.insert(description_.feed(feed).name);
  if (names.empty()) return source;
  return OnnxSource(std::make_shared<converter::OnnxModel>(
      converter::read_onnx(source, settings_.conversion.outputs, names)));
}

size_t Session::feed_index(std::string_view name) const {
  const auto found = feed_numbers_.find(name);
  if (found == feed_numbers_.end()) refuse_name(name, "input", description_.inputs);
  return found->second;
}

size_t Session::output_index(std::string_view name) const {
  const auto found = output_numbers_.find(name);
  if (found == output_numbers_.end()) refuse_name(name, "output", description_.outputs);
  return found->second;
}

// ---- Variants ----

std::shared_ptr<Variant> Session::variant_for(Feeds feeds, std::span<const size_t> outputs,
                                              const Progress& progress) {
  const auto is_missing = [&](size_t index) { return feeds[index].type() == 0; };
  Assumptions asked;
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (i >= description_.inputs.size()) {
      if (!is_missing(i)) asked.initializers.push_back(i);
    } else if (is_missing(i)) {
      throw Error(NNP_INVALID_INPUT,
                  "these inputs are missing: " + listed(description_.inputs, is_missing));
    }
  }
  if (!source_) return nullptr;
  if (outputs.size() < output_numbers_.size()) {
    const std::set<size_t> distinct(outputs.begin(), outputs.end());
    asked.outputs.assign(distinct.begin(), distinct.end());
  }
  const bool whole_serves = whole_ && asked.initializers.empty();
  if (whole_serves && asked.outputs.empty()) return nullptr;

  bool was_asked = false;
  {
    const auto lock = lock_process();
    const auto found = std::ranges::find_if(
        variants_, [&](const Entry& entry) { return entry.assumptions.hold(asked, feeds); });
    was_asked = found != variants_.end();
    if (was_asked) {
      variants_.splice(variants_.begin(), variants_, found);
      if (found->variant) return found->variant;
      variants_.pop_front();
    }
  }
  // No lock is held meanwhile, so threads that come at once may each convert.
  Entry entry = whole_serves ? Entry{asked} : convert_for(asked, feeds, progress);
  if (whole_serves && (was_asked || whole_->model()->weight_bytes() <= kQuickWeightBytes)) {
    entry.variant = convert_part(asked, progress);
  }
  std::shared_ptr<Variant> variant = entry.variant;
  remember(std::move(entry));
  return variant;
}

Session::Entry Session::convert_for(Assumptions assumptions, Feeds feeds,
                                    const Progress& progress) const {
  const OnnxSource onnx = with_inputs_for(source_.value().get(), assumptions);
  for (;;) {
    ConvertOptions options = options_for(assumptions);
    options.progress = progress;
    try {
      const auto model = std::make_shared<Model>(converter::convert_to_model(onnx, options));
      return {assumptions, std::make_shared<Variant>(model, description_)};
    } catch (const NeedsInputs& error) {
      if (!fix_inputs(error.needs(), feeds, assumptions)) throw;
    }
  }
}

/// The whole model gives the same answers, so it stands in wherever a part would not gain.
std::shared_ptr<Variant> Session::convert_part(const Assumptions& assumptions,
                                               const Progress& progress) const {
  try {
    const converter::OnnxModel needed = converter::read_onnx(
        with_inputs_for(source_.value().get(), assumptions), options_for(assumptions).outputs);
    if (needed.graph->nodes().size() >= node_count_) return whole_;
    const std::shared_ptr<Variant> part = convert_for(assumptions, {}, progress).variant;
    return part->model()->step_count() < whole_->model()->step_count() ? part : whole_;
  } catch (const ConvertError&) {
    return whole_;
  }
}

bool Session::fix_inputs(const InputNeeds& needs, Feeds feeds, Assumptions& assumptions) const {
  bool is_new = false;
  const auto fix = [&](const std::string& name, bool its_value) {
    const auto number = feed_numbers_.find(name);
    if (number == feed_numbers_.end() || number->second >= feeds.size()) return;
    const Port& port = description_.feed(number->second);
    const TensorView& feed = feeds[number->second];
    Assumptions::Fixed& fixed = assumptions.fixed[number->second];
    // With its rank alone, an input may go on changing its size.
    const bool tries_rank = !port.shape && fixed.level == Assumptions::kNothing;
    const Assumptions::Level level = its_value    ? Assumptions::kValue
                                     : tries_rank ? Assumptions::kRank
                                                  : Assumptions::kShape;
    if (level <= fixed.level) return;
    check_type(port, feed);
    fixed = {level, its_value ? copy_of(feed)
                              : Array{feed.type(), {feed.shape().begin(), feed.shape().end()}}};
    is_new = true;
  };
  for (const std::string& name : needs.values) fix(name, true);
  for (const std::string& name : needs.shapes) fix(name, false);
  return is_new;
}

ConvertOptions Session::options_for(const Assumptions& assumptions) const {
  ConvertOptions options = settings_.conversion;
  if (!assumptions.outputs.empty()) options.outputs.clear();
  for (const size_t output : assumptions.outputs) {
    options.outputs.push_back(description_.outputs[output].name);
  }
  for (const auto& [feed, fixed] : assumptions.fixed) {
    const Port& port = description_.feed(feed);
    Array like = fixed.like;
    const bool is_single = std::ranges::all_of(like.shape, [](int64_t size) { return size == 1; });
    if (is_single && port.shape && port.shape->empty()) like.shape.clear();
    if (fixed.level == Assumptions::kValue) options.constants[port.name] = like;
    std::vector<SizeRange>& ranges = options.shapes[port.name] = {};
    for (const int64_t size : like.shape) {
      ranges.push_back(fixed.level == Assumptions::kRank ? SizeRange{} : SizeRange{size, size});
    }
  }
  return options;
}

void Session::remember(Entry entry) {
  // Freed after the lock.
  std::list<Entry> dropped;
  const auto lock = lock_process();
  variants_.push_front(std::move(entry));
  auto end = std::next(variants_.begin());
  uint64_t bytes = 0;
  for (size_t count = 1; end != variants_.end() && count < kMostVariants; ++end, ++count) {
    if (end->variant && end->variant != whole_) bytes += end->variant->model()->weight_bytes();
    if (bytes > kMostVariantBytes) break;
  }
  dropped.splice(dropped.end(), variants_, end, variants_.end());
}

// ---- Running ----

std::unique_ptr<Seat> Session::seat_for(Variant& variant) {
  if (std::unique_ptr<Seat> idle = variant.take_seat()) return idle;
  const std::shared_ptr<const Pool> pool = shared_pool(settings_.threads);
  Player player(*variant.model(), {.pool = pool ? pool->get() : nullptr,
                                   .seed = settings_.seed.value_or(0),
                                   .has_seed = settings_.seed.has_value(),
                                   .seed_stream = seed_streams_++});
  return std::make_unique<Seat>(Seat{pool, std::move(player), process_generation(),
                                     std::vector<TensorView>(variant.feeds().size())});
}

Run::Run(Session& session, Feeds feeds, std::span<const size_t> outputs, const Progress& progress)
    : held_(session.variant_for(feeds, outputs, progress)),
      variant_(held_ ? *held_ : *session.whole_),
      seat_(session.seat_for(variant_)) {
  for (size_t i = 0; i < seat_->inputs.size(); ++i) {
    const TensorView& feed = feeds[variant_.feeds()[i]];
    // ONNX Runtime takes any tensor of one element for a scalar.
    const bool is_scalar = feed.rank() > 0 && feed.elements() == 1 && model().input(i).rank == 0;
    seat_->inputs[i] =
        is_scalar ? TensorView(feed.type(), feed.data(), feed.byte_size(), {}) : feed;
  }
}

}  // namespace nnplay::session

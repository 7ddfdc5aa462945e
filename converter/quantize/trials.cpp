#include "converter/quantize/trials.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "converter/backend/emit/file.h"
#include "converter/backend/evaluate.h"
#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/base/limited_run.h"
#include "converter/base/progress.h"
#include "converter/ir/graph/copy.h"
#include "converter/passes/passes.h"
#include "converter/quantize/compact.h"

namespace nnplay::converter {
namespace {

/// About how much one round spends on the tensors that it observes.
constexpr double kObservedBytes = 256 << 20;
/// A larger reference is not worth its memory for the sake of made-up samples.
constexpr uint64_t kMostSeededFileBytes = uint64_t{1} << 30;
constexpr size_t kSeededSamples = 2;
/// Nor is one whose tensors need more than this.
constexpr uint64_t kMostSeededMemory = uint64_t{1} << 31;
/// Each costs a run for every layer, and only the order of the layers has to be right.
constexpr size_t kProbedSamples = 3;
/// Enough for an error that reaches the outputs only through a state.
constexpr size_t kProbedFrames = 8;
/// Programs that are compared must draw the same random numbers, and so must every conversion.
constexpr nnp_player_options kSameDraws = {.has_seed = 1};

/// Inputs and outputs past those of the interface have no names.
Interface with_all_ports(Interface interface, const Program& program) {
  interface.inputs.resize(program.inputs.size());
  interface.outputs.resize(program.outputs.size());
  return interface;
}

Model model_of(const Program& program, const Interface& interface) {
  return Model(file_bytes(program, with_all_ports(interface, program)),
               unlimited_load(program.layers));
}

std::vector<SavedState> states_of(Player& player, const Model& model) {
  std::vector<SavedState> states(model.state_count());
  for (size_t i = 0; i < states.size(); ++i) states[i] = player.read_state(i);
  return states;
}

/// Floats lie between -1 and 1, and bytes anywhere. Wider integers and bools are 1, which is valid
/// as a token, a mask and a count.
Array seeded_input(const nnp_port& port, std::mt19937& random) {
  const ElementType type = element_type_of(port.type);
  const std::vector<int64_t> shape(port.typical_shape, port.typical_shape + port.rank);
  check_constant_size(checked_count(shape), sizeof(double), 0);
  std::vector<double> values(checked_count(shape), 1);
  for (double& value : values) {
    const auto bits = static_cast<int32_t>(random());
    if (is_float(type)) value = bits * 0x1p-31;
    if (type == ElementType::U8) value = bits & UINT8_MAX;
    if (type == ElementType::I8) value = bits >> 24;
  }
  if (values.empty()) return {port.type, shape, {}};
  return array_of(cast_tensor(Tensor::of_reals(values).reshaped(shape), type));
}

void check_finite(const Sample& sample, const char* input, const Array& array) {
  const Tensor tensor = readable(array.view());
  for (int64_t i = 0; is_float(tensor.type()) && i < tensor.count(); ++i) {
    if (std::isfinite(tensor.real(i))) continue;
    refuse("sample \"{}\": element {} of input \"{}\" is {}; mend or remove the sample",
           sample.name, i, input, tensor.real(i));
  }
}

void report_progress(const char* stage, size_t done, size_t total) {
  ProgressInForce::report(stage, static_cast<double>(done) / static_cast<double>(total));
}

}  // namespace

Sample seeded_sample(const Model& model, size_t index) {
  std::mt19937 random(index);
  Sample sample{"seeded", {}};
  for (size_t i = 0; i < model.input_count(); ++i) {
    sample.inputs.push_back(seeded_input(model.input(i), random));
  }
  return sample;
}

Trials::Trials(const Graph& graph, Interface interface, const ConvertOptions& options,
               Finish finish, Samples made_up)
    : interface_(std::move(interface)),
      options_(options),
      finish_(finish),
      samples_(std::move(made_up)) {
  if (options.calibration) samples_ = options.calibration;
  for (size_t i = 0; i < interface_.outputs.size(); ++i) {
    fresh_meters_.emplace_back(Pieces::of(graph.sink().input(static_cast<int>(i))));
  }
  const Program program = finish_(*copy_graph(graph).graph, in_float32(options));
  reference_file_bytes_ = file_size(program, with_all_ports(interface_, program));
  if (is_seeded() && reference_file_bytes_ > kMostSeededFileBytes) return;
  reference_ = model_of(program, interface_);
  is_seeded() ? try_seeded_samples() : check_samples();
}

void Trials::check_samples() {
  while (const std::optional<Sample> sample = samples_(*reference_, sample_names_.size())) {
    sample_names_.push_back(sample->name);
    if (sample->inputs.size() != reference_->input_count()) {
      refuse("sample \"{}\" has {} inputs, but the model takes {}", sample->name,
             sample->inputs.size(), reference_->input_count());
    }
    for (size_t i = 0; i < sample->inputs.size(); ++i) {
      const nnp_port& port = reference_->input(i);
      check_finite(*sample, port.name, sample->inputs[i]);
      const int64_t typical = checked_count({port.typical_shape, port.typical_shape + port.rank});
      growth_ = std::max(growth_, static_cast<double>(checked_count(sample->inputs[i].shape)) /
                                      static_cast<double>(std::max<int64_t>(typical, 1)));
    }
  }
  if (sample_names_.empty()) refuse("there are no samples to calibrate on");
}

void Trials::try_seeded_samples() {
  try {
    Player player(*reference_, {.memory_limit = kMostSeededMemory, .has_seed = 1});
    for (size_t i = 0; i < kSeededSamples; ++i) play(player, sample(i));
    sample_names_.assign(kSeededSamples, "seeded");
  } catch (const ConvertError& error) {
    // Many models take only inputs whose sizes and values fit together.
    seeded_failure_ = error.what();
    reference_.reset();
  }
}

Sample Trials::sample(size_t index) const {
  std::optional<Sample> found = samples_(*reference_, index);
  if (!found) refuse("sample \"{}\" is no longer there", sample_names_[index]);
  return std::move(*found);
}

void Trials::play(Player& player, const Sample& sample) const {
  if (options_.decoder) player.reset_states();
  std::vector<TensorView> inputs(sample.inputs.size());
  std::ranges::transform(sample.inputs, inputs.begin(), &Array::view);
  try {
    run_limited(player, inputs, fmt::format("the run on sample \"{}\"", sample.name));
  } catch (const Error& error) {
    refuse("sample \"{}\": {}", sample.name, error.what());
  }
}

void Trials::play_all(Graph& graph, const Samples& samples,
                      const std::function<void(Player&)>& visit) const {
  ConvertOptions options = in_float32(options_);
  // The direct algorithms convert quickest.
  options.optimize = Optimize::None;
  const Model model = model_of(finish_(graph, options), interface_);
  Player player(model, kSameDraws);
  for (size_t index = 0; const std::optional<Sample> sample = samples(model, index); ++index) {
    ProgressInForce::report(
        "calibrating",
        is_seeded() ? 0 : static_cast<double>(index) / static_cast<double>(sample_names_.size()));
    play(player, *sample);
    visit(player);
  }
}

Program Trials::converted(Graph& graph) const {
  Rewrites unread;
  optimise(graph, unread);
  return finish_(graph, options_);
}

std::vector<Distribution> Trials::observe(const Graph& graph,
                                          const std::vector<Observation>& wanted) const {
  const Samples known = [&](const Model& /*model*/, size_t index) {
    return index < sample_names_.size() ? std::optional(sample(index)) : std::nullopt;
  };
  std::vector<Distribution> distributions;
  while (distributions.size() < wanted.size()) {
    const GraphCopy copy = copy_graph(graph);
    std::vector<Tally> tallies;
    double bytes = 0;
    for (size_t i = distributions.size(); i < wanted.size() && bytes < kObservedBytes; ++i) {
      const Value value = copy.values.at(wanted[i].value);
      const std::optional<int> axis = wanted[i].channel_axis;
      // Images lie channels-last, so this is also the order that takes no copy.
      const bool is_image = at_full_precision<Conv>(*value.node) || value.made_by<Pool>();
      copy.graph->add_output(axis || is_image ? move_axis(value, axis.value_or(1), -1) : value);
      const bool counted = axis && value.extent(*axis).is_constant();
      tallies.emplace_back(counted ? value.extent(*axis).value() : 0);
      const Dim count = element_count(value.shape());
      bytes += static_cast<double>(count.typical()) * (count.is_constant() ? 1 : growth_) *
               sizeof(float);
    }
    size_t index = 0;
    play_all(*copy.graph, known, [&](Player& player) {
      for (size_t i = 0; i < tallies.size(); ++i) {
        tallies[i].add(player.output(graph.sink().inputs().size() + i).values<float>(), index);
      }
      ++index;
    });
    for (const Tally& tally : tallies) distributions.push_back(tally.distribution());
  }
  return distributions;
}

std::vector<OutputError> Trials::errors_of(const Program& program) const {
  Player player(model_of(program, interface_), kSameDraws);
  Player reference(*reference_, kSameDraws);
  std::vector<ErrorMeter> meters = fresh_meters_;
  for (size_t index = 0; index < sample_names_.size(); ++index) {
    report_progress("measuring", index, sample_names_.size());
    const Sample inputs = sample(index);
    play(reference, inputs);
    play(player, inputs);
    for (size_t i = 0; i < meters.size(); ++i) meters[i].add(player.output(i), reference.output(i));
  }
  std::vector<OutputError> errors(meters.size());
  for (size_t i = 0; i < meters.size(); ++i) {
    errors[i] = meters[i].result();
    errors[i].name = interface_.outputs[i].name;
  }
  return errors;
}

std::vector<double> Trials::sensitivities(const Program& probe,
                                          const std::vector<int64_t>& layers) const {
  Player player(model_of(probe, interface_), kSameDraws);
  Player reference(*reference_, kSameDraws);
  std::vector meters(layers.size(), fresh_meters_);
  const size_t total = sample_names_.size();
  const bool streams = reference_->state_count() > 0 && !options_.decoder;
  const size_t count = std::min(streams ? kProbedFrames : kProbedSamples, total);
  // A stream is probed in its middle, where each layer carries on from states of its own.
  const size_t first_frame = (total - count) / 2;
  for (size_t index = 0; streams && index < first_frame; ++index) play(reference, sample(index));
  std::vector states(layers.size(), states_of(reference, *reference_));

  for (size_t probed = 0; probed < count; ++probed) {
    Sample inputs = sample(streams ? first_frame + probed : probed * total / count);
    play(reference, inputs);
    inputs.inputs.emplace_back();
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      report_progress("probing layers", probed * layers.size() + layer, count * layers.size());
      inputs.inputs.back() = array_of(Tensor::of_integers({layers[layer]}).reshaped({}));
      for (size_t i = 0; i < states[layer].size(); ++i) {
        player.restore_state(i, states[layer][i].view());
      }
      play(player, inputs);
      states[layer] = states_of(player, *reference_);
      for (size_t i = 0; i < meters[layer].size(); ++i) {
        meters[layer][i].add(player.output(i), reference.output(i));
      }
    }
  }
  std::vector<double> largest(layers.size());
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    for (const ErrorMeter& meter : meters[layer]) {
      largest[layer] = std::max(largest[layer], meter.result().error);
    }
  }
  return largest;
}

}  // namespace nnplay::converter

#include "converter/quantize/quantize.h"

#include <algorithm>
#include <map>
#include <span>

#include "converter/base/progress.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/quantize/equalize.h"
#include "converter/quantize/output_error.h"
#include "converter/quantize/scheme.h"

namespace nnplay::converter {
namespace {

/// Where one scale loses more than this part of a product's x, as it does among the outlying
/// channels of a transformer, each row gets its own.
constexpr double kMostStaticError = 0.05;
/// Without --max-error, the most sensitive layers leave int8 to bring the error down to this, which
/// is a cosine of 0.995. But an error that is spread over more than one in so many is the model's.
constexpr double kUsualError = 0.1;
constexpr size_t kLayersPerSensitive = 4;

class Quantizer {
 public:
  Quantizer(const Graph& graph, const CappedValues& capped, const Trials& trials,
            const ConvertOptions& options, ConvertSummary& summary)
      : graph_(graph), capped_(capped), trials_(trials), options_(options), summary_(summary) {}

  Quantized run() {
    scheme_ = find_layers(graph_);
    for (LayerChoice& layer : scheme_) choose_arithmetic(layer);
    drop_slow_layers(scheme_);
    if (options_.calibration) calibrate();
    round_weights();
    if (options_.max_error) meet_error_limit(*options_.max_error);
    const bool spared = !options_.max_error && options_.quantization == Quantization::Int8 &&
                        spare_sensitive_layers();
    report();
    return {graph_for(scheme_), spared};
  }

 private:
  std::shared_ptr<Graph> graph_for(const Scheme& scheme) const {
    const GraphCopy copy = quantized_graph(graph_, scheme, quant_params_);
    restore_ceilings(capped_, scheme, copy);
    return copy.graph;
  }

  void choose_arithmetic(LayerChoice& layer) const {
    if (!layer.reason.empty()) return;
    const bool placed = options_.backend == Backend::OneDnn || !options_.placements.empty();
    if (placed && !is_native(*layer.node)) {
      layer.keep_float("it is placed on oneDNN");
    } else if (options_.quantization == Quantization::Int8 && !layer.nested) {
      layer.arithmetic = Arithmetic::Static;
    } else if (is_pointwise(*layer.node)) {
      layer.arithmetic = Arithmetic::Dynamic;
    } else {
      layer.keep_float(options_.quantization == Quantization::Int8
                           ? "it is inside an If or a Loop"
                           : "it is not pointwise, so it needs --quantize int8");
    }
  }

  void drop_slow_layers(Scheme& scheme) const {
    if (options_.optimize != Optimize::Size) keep_slow_layers_float(graph_, scheme);
  }

  void calibrate() {
    observe();
    for (LayerChoice& layer : scheme_) {
      const Distribution* x = input_of(layer);
      if (x == nullptr) continue;
      if (!x->finite) layer.keep_float("its input is not finite on the samples");
      if (layer.arithmetic != Arithmetic::Static) continue;
      if (x->mean_square == 0) {
        layer.keep_float("its input is zero on all the samples");
      } else if (layer.node->as<MatMul>() &&
                 squared_error(*x, choose_quant_params({x})) >
                     kMostStaticError * kMostStaticError * x->mean_square) {
        layer.arithmetic = Arithmetic::Dynamic;
      }
    }
    drop_slow_layers(scheme_);
    // These serve any scheme with fewer layers too, whose sets are parts of these.
    for (const std::vector<Value>& values : coded_values(graph_, scheme_)) {
      std::vector<const Distribution*> tensors(values.size());
      std::ranges::transform(values, tensors.begin(), [&](Value value) {
        return &distributions_[observed_.at(value).front()];
      });
      const QuantParams params = choose_quant_params(tensors);
      for (const Value value : values) quant_params_[value] = params;
    }
  }

  void observe() {
    const auto add = [&](Value value, std::optional<int> axis) {
      std::vector<size_t>& places = observed_[value];
      const auto serves = [&](size_t at) {
        return !axis || observations_[at].channel_axis == axis;
      };
      if (std::ranges::any_of(places, serves)) return;
      places.push_back(observations_.size());
      observations_.push_back({value, axis});
    };
    for (const LayerChoice& layer : scheme_) {
      if (layer.arithmetic == Arithmetic::Float || layer.nested) continue;
      add(layer.node->input(kX), channel_axis_of(*layer.node));
    }
    for (const std::vector<Value>& values : coded_values(graph_, scheme_)) {
      for (const Value value : values) add(value, std::nullopt);
    }
    distributions_ = trials_.observe(graph_, observations_);

    std::map<size_t, size_t> outlying_tensors;
    for (const Distribution& distribution : distributions_) {
      for (const size_t sample : distribution.outliers) ++outlying_tensors[sample];
    }
    for (const auto& [sample, count] : outlying_tensors) {
      summary_.notices.push_back(fmt::format(
          "sample \"{}\" is far larger than the others in {} of {} tensors, whose ranges ignore it",
          trials_.sample_names()[sample], count, distributions_.size()));
    }
  }

  /// Null if it was not observed.
  const Distribution* input_of(const LayerChoice& layer) const {
    const auto places = observed_.find(layer.node->input(kX));
    if (layer.arithmetic == Arithmetic::Float || places == observed_.end()) return nullptr;
    for (const size_t at : places->second) {
      if (observations_[at].channel_axis == channel_axis_of(*layer.node))
        return &distributions_[at];
    }
    return nullptr;
  }

  void round_weights() {
    for (size_t i = 0; i < scheme_.size(); ++i) {
      LayerChoice& layer = scheme_[i];
      ProgressInForce::report("rounding",
                              static_cast<double>(i) / static_cast<double>(scheme_.size()));
      if (layer.arithmetic == Arithmetic::Float) continue;
      const bool is_static = layer.arithmetic == Arithmetic::Static;
      round_layer(layer, input_of(layer),
                  is_static ? &quant_params_.at(layer.node->input(kX)) : nullptr);
    }
  }

  double error_of(const Scheme& scheme) const {
    return largest_error(trials_.errors_of(trials_.converted(*graph_for(scheme))));
  }

  /// The integer layers' numbers, the most sensitive first. Nested ones cannot be probed, and are
  /// taken to pass on the whole of their own error.
  std::vector<size_t> by_sensitivity() const {
    std::vector<int64_t> probed;
    std::vector<std::pair<double, size_t>> ranked;
    for (size_t i = 0; i < scheme_.size(); ++i) {
      if (scheme_[i].arithmetic == Arithmetic::Float) continue;
      if (scheme_[i].nested) {
        ranked.emplace_back(scheme_[i].error, i);
      } else {
        probed.push_back(static_cast<int64_t>(i));
      }
    }
    const std::vector<double> errors = trials_.sensitivities(
        trials_.converted(*probing_graph(graph_, scheme_, quant_params_)), probed);
    for (size_t i = 0; i < probed.size(); ++i) ranked.emplace_back(errors[i], probed[i]);
    std::ranges::sort(ranked, std::greater{});
    std::vector<size_t> numbers(ranked.size());
    std::ranges::transform(ranked, numbers.begin(), [](const auto& each) { return each.second; });
    return numbers;
  }

  Scheme without(std::span<const size_t> layers, const char* reason) const {
    Scheme scheme = scheme_;
    for (const size_t layer : layers) scheme[layer].keep_float(reason);
    drop_slow_layers(scheme);
    return scheme;
  }

  /// Bisects on how many of the first of `order` stay Float. Unless that is all, it was measured.
  void take_out_enough(std::span<const size_t> order, double limit, const char* reason) {
    size_t enough = order.size();
    for (size_t too_few = 0; too_few + 1 < enough;) {
      const size_t middle = std::midpoint(too_few, enough);
      (error_of(without(order.first(middle), reason)) <= limit ? enough : too_few) = middle;
    }
    scheme_ = without(order.first(enough), reason);
  }

  void meet_error_limit(double limit) {
    if (error_of(scheme_) <= limit) return;
    take_out_enough(by_sensitivity(), limit, "--max-error needs it so");
  }

  /// Returns whether a few layers were to blame for a large error.
  bool spare_sensitive_layers() {
    constexpr const char* kReason = "it is too sensitive for int8";
    const double error = error_of(scheme_);
    if (error <= kUsualError) return false;
    std::vector<size_t> order = by_sensitivity();
    order.resize((order.size() + 1) / kLayersPerSensitive);
    if (!(error_of(without(order, kReason)) <= std::max(kUsualError, error / 2))) return false;
    take_out_enough(order, kUsualError, kReason);
    return true;
  }

  void report() {
    for (const LayerChoice& layer : scheme_) {
      const bool is_float = layer.arithmetic == Arithmetic::Float;
      summary_.compact->layers.push_back({.node = layer.node->first_origin(),
                                          .type = is_float ? "f32"
                                                  : layer.arithmetic == Arithmetic::Static
                                                      ? "int8"
                                                      : "dynamic",
                                          .reason = layer.reason,
                                          .error = is_float ? 0 : layer.error});
    }
    const std::vector<LayerReport>& layers = summary_.compact->layers;
    if (std::ranges::count(layers, "f32", &LayerReport::type) == std::ssize(layers)) {
      summary_.notices.emplace_back("--quantize has changed no layer");
    }
  }

  const Graph& graph_;
  const CappedValues& capped_;
  const Trials& trials_;
  const ConvertOptions& options_;
  ConvertSummary& summary_;
  Scheme scheme_;
  std::vector<Observation> observations_;
  std::vector<Distribution> distributions_;
  /// Where in those two a value stands: once for each axis that is taken for its channels.
  ValueMap<std::vector<size_t>> observed_;
  ValueMap<QuantParams> quant_params_;
};

}  // namespace

Quantized quantize_layers(const Graph& graph, const Trials& trials, const ConvertOptions& options,
                          ConvertSummary& summary) {
  if (options.quantization == Quantization::Dynamic) {
    return Quantizer(graph, {}, trials, options, summary).run();
  }
  const Equalized equalized = equalize_channels(graph, trials);
  return Quantizer(*equalized.graph, equalized.capped, trials, options, summary).run();
}

}  // namespace nnplay::converter

// The pipeline, from an ONNX file to a .nnp file.
#include "converter/convert.h"

#include <memory>
#include <new>
#include <optional>

#include "converter/backend/emit/file.h"
#include "converter/backend/evaluate.h"
#include "converter/backend/lower/lower.h"
#include "converter/backend/plan/plan.h"
#include "converter/base/atomic_file.h"
#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/base/limited_run.h"
#include "converter/base/progress.h"
#include "converter/decoder_samples.h"
#include "converter/import/decoder/decoder.h"
#include "converter/import/expand_model.h"
#include "converter/ir/graph/copy.h"
#include "converter/passes/passes.h"
#include "converter/quantize/blocks.h"
#include "converter/quantize/compact.h"
#include "converter/quantize/fast_precision.h"
#include "converter/quantize/output_error.h"
#include "converter/quantize/quantize.h"
#include "converter/quantize/weights.h"

namespace nnplay {
namespace converter {
namespace {

std::function<void(double)> stage(const char* name) {
  ProgressInForce::report(name);
  return [name](double fraction) { ProgressInForce::report(name, fraction); };
}

/// The end of the pipeline: from a graph that is optimised, if the options want that, to a planned
/// program.
Program finish(Graph& graph, const ConvertOptions& options, ConvertSummary& summary,
               const FloatStages& kept = {}, const std::optional<Target>& target = {},
               const std::function<void()>& before_lowering = nullptr) {
  if (options.optimize == Optimize::None) {
    remove_dead_nodes(graph);
    recognise_atan2(graph);
    decode_weights(graph);
  } else {
    if (!target) summary.rewrites["attend_to_halves"] += attend_to_halves(graph);
    run_last_passes(graph, summary.rewrites);
  }
  if (before_lowering) before_lowering();

  if (CompactTypes::of(options).flags().empty()) {
    summary.gains_by_fast_precision = gains_by_fast_precision(graph);
  }
  if (options.precision == Precision::Fast) use_fast_precision(graph, kept, options, summary);
  narrow_weights(graph, options, summary);
  Target chosen = target.value_or(options.optimize == Optimize::Speed ? Target{} : Target::plain());
  chosen.rounds_attention = options.precision == Precision::Fast && !kept[kAttentionStage];
  chosen.spares_filters = options.precision == Precision::Fast;
  Program program = lower(graph, chosen);
  const PlanSummary memory = plan(program);
  summary.arena_bytes = memory.arena_bytes;
  summary.live_bytes = memory.live_bytes;
  for (const Segment& segment : program.segments) summary.steps += std::ssize(segment.steps);
  return program;
}

Program finish_trial(Graph& graph, const ConvertOptions& options) {
  ConvertSummary unread;
  return finish(graph, options, unread);
}

/// Samples where the options have none.
struct MadeUp {
  /// To measure errors on.
  Samples checked = seeded_sample;
  /// Like the model's real inputs, and so fit to choose weights by. Null as a rule.
  Samples lifelike;
};

/// None if the model cannot be played as a decoder of tokens alone.
Texts texts_of(const OnnxSource& onnx, const ConvertOptions& given, int64_t count) {
  const ConvertOptions options{.constants = given.constants,
                               .function_libraries = given.function_libraries,
                               .layers = given.layers,
                               .limits = given.limits,
                               .progress =
                                   [&](std::string_view /*stage*/, double /*fraction*/) {
                                     if (given.progress) given.progress("writing samples", 0);
                                   },
                               .decoder = true};
  try {
    const Compiled compiled = compile(onnx, options, nullptr);
    const Model decoder(file_bytes(compiled.program, compiled.interface),
                        unlimited_load(options.layers));
    const bool takes_tokens =
        decoder.input_count() == 1 && decoder.input(0).rank == 2 && decoder.output(0).rank == 2;
    return takes_tokens ? write_texts(decoder, count) : Texts{};
  } catch (const ConvertError&) {
    return {};
  } catch (const Error&) {
    return {};
  }
}

MadeUp make_up_samples(const OnnxSource& onnx, const OnnxModel& model, const Graph& graph,
                       const ConvertOptions& options) {
  // About 2,000 tokens to choose by, and others to check on.
  constexpr int64_t kLifelikeTexts = 16;
  constexpr int64_t kCheckedTexts = 2;
  const DecoderPorts ports = find_decoder_ports(model);
  if (options.calibration || !options.states.empty() || !ports.fault.empty()) return {};
  const bool writes = fits_weights_to_inputs(options) && !ports.has(DecoderRole::EncoderOutput) &&
                      model.outputs[ports.logits].name == "logits";
  const Texts texts = writes ? texts_of(onnx, options, kLifelikeTexts + kCheckedTexts) : Texts{};
  if (texts.empty()) return {decoder_samples(model, ports, graph, {})};
  return {decoder_samples(model, ports, graph, {texts.begin() + kLifelikeTexts, texts.end()}),
          decoder_samples(model, ports, graph, {texts.begin(), texts.begin() + kLifelikeTexts})};
}

}  // namespace

Compiled compile(const OnnxSource& onnx, const ConvertOptions& options,
                 const AfterPasses& after_passes, const std::optional<Target>& target) {
  Compiled compiled;
  auto& [program, interface, summary, sources] = compiled;
  const LimitsInForce limits(options.limits);
  const ProgressInForce progress(options.progress);

  validate(options);
  ProgressInForce::report("reading");
  const OnnxModel model = read_model(onnx, options);
  ExpandedModel expanded = expand_model(model, evaluate_on_player, options, stage("expanding"));
  std::shared_ptr<Graph> graph = std::move(expanded.graph);
  interface = std::move(expanded.interface);
  summary.notices = std::move(expanded.notices);
  interface.metadata = options.metadata;
  interface.metadata.insert(model.metadata.begin(), model.metadata.end());
  interface.node_names = !options.strip;
  sources = model.paths;
  summary.onnx_nodes = model.node_count;

  ProgressInForce::report("optimising");
  round_halves(*graph);
  // Narrow panels serve a lookup and a product alike, so such a table is stored once anyway.
  if (options.optimize == Optimize::Size && options.weights == Weights::Float32 &&
      options.precision == Precision::Float32) {
    share_tied_tables(*graph);
  }
  // The passes would trim a decoder's last layers to the last position, and so to few samples.
  const bool holds_positions = options.decoder && fits_weights_to_inputs(options);
  if (holds_positions) graph->add_output(all_logits(*graph));
  if (options.optimize != Optimize::None) optimise(*graph, summary.rewrites);

  std::optional<Trials> trials;
  const std::string flags = CompactTypes::of(options).flags();
  if (!flags.empty()) {
    const MadeUp made_up = make_up_samples(onnx, model, *graph, options);
    trials.emplace(*graph, interface, options, finish_trial, made_up.checked);
    name_layers(*graph, model);
    interface.metadata[CompactTypes::kMetadataKey] = flags;
    summary.compact.emplace();
    const Samples& lifelike = options.calibration ? options.calibration : made_up.lifelike;
    const bool has_blocks = code_in_blocks(*graph, *trials, lifelike, options, summary);
    if (holds_positions) graph->remove_output(static_cast<int>(interface.outputs.size()));
    if (has_blocks || holds_positions) optimise(*graph, summary.rewrites);
  }
  ConvertOptions last_options = options;
  if (options.quantization != Quantization::None) {
    const Quantized quantized = quantize_layers(*graph, *trials, options, summary);
    graph = quantized.graph;
    if (quantized.spared_layers) last_options.precision = Precision::Fast;
    optimise(*graph, summary.rewrites);
  }

  const bool is_fast = options.precision == Precision::Fast;
  const std::shared_ptr<Graph> unfinished = is_fast ? copy_graph(*graph).graph : nullptr;
  const auto errors_with = [&](const FloatStages& tried) {
    ConvertSummary unread;
    const Program trial = finish(*copy_graph(*unfinished).graph, options, unread, tried);
    return trials->errors_of(trial);
  };
  FloatStages kept;
  if (is_fast && options.max_error) kept = stages_to_keep(*options.max_error, errors_with);

  const ConvertSummary unfinished_summary = summary;
  program = finish(*graph, last_options, summary, kept, target, [&] {
    if (after_passes) after_passes(model, *graph, interface);
    ProgressInForce::report("planning");
  });
  if (trials) complete_report(program, *trials, options, summary);

  if (is_fast && !options.max_error) {
    kept = stages_to_keep_unasked(summary.compact->outputs, errors_with);
    if (kept.none()) return compiled;
    summary = unfinished_summary;
    program = finish(*unfinished, options, summary, kept, target);
    complete_report(program, *trials, options, summary);
  }
  return compiled;
}

namespace {

/// Compiles, and lets `write` make the file.
template <class Write>
ConvertSummary convert_with(const OnnxSource& onnx, const ConvertOptions& options,
                            const AfterPasses& after_passes, const Write& write) {
  try {
    Compiled compiled = compile(onnx, options, after_passes);
    const ProgressInForce progress(options.progress);
    ProgressInForce::report("writing");
    const FileSizes sizes = write(compiled);
    compiled.summary.file_bytes = sizes.file_bytes;
    compiled.summary.weight_bytes = sizes.weight_bytes;
    return compiled.summary;
  } catch (const std::bad_alloc&) {
    refuse("there is not enough memory to convert \"{}\"", onnx.name());
  }
}

}  // namespace

std::vector<std::byte> convert_to_memory(const OnnxSource& onnx, const ConvertOptions& options,
                                         ConvertSummary* summary, const AfterPasses& after_passes) {
  std::vector<std::byte> file;
  const ConvertSummary result =
      convert_with(onnx, options, after_passes, [&](const Compiled& compiled) {
        FileSizes sizes;
        file = file_bytes(compiled.program, compiled.interface, &sizes);
        return sizes;
      });
  if (summary != nullptr) *summary = result;
  return file;
}

Model convert_to_model(const OnnxSource& onnx, const ConvertOptions& options,
                       ConvertSummary* summary, const AfterPasses& after_passes) {
  std::optional<Model> model;
  const ConvertSummary result =
      convert_with(onnx, options, after_passes, [&](const Compiled& compiled) {
        FileSizes sizes;
        model = loaded_model(compiled.program, compiled.interface, options.layers, sizes);
        return sizes;
      });
  if (summary != nullptr) *summary = result;
  return std::move(model).value();
}

}  // namespace converter

ConvertSummary convert(const OnnxSource& onnx, const std::string& nnp_path,
                       const ConvertOptions& options) {
  using namespace converter;
  return convert_with(onnx, options, nullptr, [&](const Compiled& compiled) {
    check_not_among(nnp_path, compiled.sources);
    return write_file(compiled.program, compiled.interface, nnp_path, stage("writing"));
  });
}

std::vector<std::byte> convert_to_memory(const OnnxSource& onnx, const ConvertOptions& options,
                                         ConvertSummary* summary) {
  return converter::convert_to_memory(onnx, options, summary, nullptr);
}

Array read_onnx_tensor(const std::string& path) {
  return converter::array_of(converter::read_tensor_file(path));
}

}  // namespace nnplay

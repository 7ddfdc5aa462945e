#include "converter/decoder_samples.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "converter/backend/evaluate.h"
#include "converter/base/limited_run.h"
#include "converter/base/progress.h"
#include "converter/import/decoder/decoder.h"
#include "converter/quantize/trials.h"

namespace nnplay::converter {
namespace {

constexpr int64_t kTextTokens = 128;

/// The standard's distributions differ between libraries, and every build must write one file.
int64_t draw_token(std::span<const float> logits, std::mt19937& random) {
  const float largest = std::ranges::max(logits);
  std::vector<double> sums(logits.size());
  std::transform_inclusive_scan(logits.begin(), logits.end(), sums.begin(), std::plus{},
                                [&](float logit) { return double{std::exp(logit - largest)}; });
  const double point = sums.back() * static_cast<double>(random()) * 0x1p-32;
  return std::min(std::ranges::upper_bound(sums, point) - sums.begin(), std::ssize(sums) - 1);
}

/// The values, or their first ones, over and over.
Array filled(nnp_type type, const std::vector<int64_t>& shape, const std::vector<int64_t>& row) {
  std::vector<int64_t> values(checked_count(shape));
  if (values.empty()) return {type, shape, {}};
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = row[i % std::min<size_t>(shape.empty() ? 1 : shape.back(), row.size())];
  return array_of(cast_tensor(Tensor::of_integers(values).reshaped(shape), element_type_of(type)));
}

/// An input of the converted model, and the least that each of its axes must be.
struct Wanted {
  DecoderInput input;
  std::vector<int64_t> shape;
  bool is_lengths = false;
};

}  // namespace

Texts write_texts(const Model& decoder, int64_t count) {
  const nnp_type type = decoder.input(0).type;
  const int64_t tokens = decoder.output(0).typical_shape[1];
  std::mt19937 random(count);
  std::vector<int64_t> last(count);
  for (int64_t& token : last) token = static_cast<int64_t>(random() % tokens);
  Texts texts(count);
  Player player(decoder);
  for (int64_t step = 0; step < kTextTokens; ++step) {
    ProgressInForce::report("writing samples", static_cast<double>(step) / kTextTokens);
    const Array column = array_of(
        cast_tensor(Tensor::of_integers(last).reshaped({count, 1}), element_type_of(type)));
    const std::vector<TensorView> inputs = {column.view()};
    run_limited(player, inputs, "the run that writes samples");
    const Tensor logits = cast_tensor(readable(player.output(0)), ElementType::F32);
    const std::span rows(reinterpret_cast<const float*>(logits.bytes().data()), logits.count());
    for (int64_t row = 0; row < count; ++row) {
      texts[row].push_back(last[row]);
      last[row] = draw_token(rows.subspan(row * tokens, tokens), random);
    }
  }
  return texts;
}

Samples decoder_samples(const OnnxModel& model, const DecoderPorts& ports, const Graph& graph,
                        Texts texts) {
  const std::map<int, Dim> required = required_sizes(graph);
  std::vector<Wanted> wanted;
  int64_t batch = 1;
  int64_t length = kTextTokens;
  for (const Value input : graph.source().outputs()) {
    const std::string& name = graph.source().output_name(input.index);
    const auto declared = std::ranges::find(model.inputs, name, &Declaration::name);
    Wanted& own = wanted.emplace_back();
    own.is_lengths = declared == model.inputs.end() && name == "lengths";
    if (declared != model.inputs.end()) own.input = ports.inputs[declared - model.inputs.begin()];
    if (name == "input_ids") own.input.role = DecoderRole::Tokens;
    for (const Dim& extent : input.shape()) {
      const auto size =
          extent.is_constant() ? required.end() : required.find(extent.symbols()[0]->id);
      const bool grows = std::ssize(own.shape) == own.input.growing_axis;
      own.shape.push_back(size != required.end() && size->second.is_constant()
                              ? size->second.value()
                              : std::max<int64_t>(extent.min(), grows ? 0 : 1));
    }
    if (own.input.role != DecoderRole::Tokens) continue;
    batch = own.shape[0];
    length = std::clamp(length, input.extent(1).min(), input.extent(1).max());
  }
  const int64_t tokens = std::max<int64_t>(graph.sink().input(0).extent(-1).min(), 1);
  const bool are_logits = model.outputs[ports.logits].name == "logits";

  return
      [=, texts = std::move(texts)](const Model& converted, size_t index) -> std::optional<Sample> {
        if (!texts.empty() && index >= texts.size()) return std::nullopt;
        // A bounded cache must hold the text.
        int64_t count = length;
        for (size_t i = 0; i < converted.state_count(); ++i) {
          const nnp_port& state = converted.state(i);
          for (uint32_t axis = 0; axis < state.rank; ++axis) {
            if (state.shape[axis] < 0 && state.max_shape[axis] > 0)
              count = std::min(count, state.max_shape[axis]);
          }
        }
        std::mt19937 random(index);
        std::vector<int64_t> text(count);
        for (int64_t& token : text)
          token = static_cast<int64_t>(random() % (are_logits ? tokens : 2));
        if (!texts.empty()) text = texts[index];
        std::vector<int64_t> positions(count);
        std::iota(positions.begin(), positions.end(), 0);

        Sample sample = seeded_sample(converted, index);
        for (size_t i = 0; i < wanted.size(); ++i) {
          Array& array = sample.inputs[i];
          const auto along_tokens = [&](const std::vector<int64_t>& row) {
            array = filled(array.type,
                           array.shape.size() == 1 ? std::vector{count} : std::vector{batch, count},
                           row);
          };
          switch (wanted[i].input.role) {
            case DecoderRole::Tokens:
              array.shape.size() == 2 ? along_tokens(text) : void(count = array.shape[1]);
              break;
            case DecoderRole::Mask: along_tokens({1}); break;
            case DecoderRole::Positions: along_tokens(positions); break;
            case DecoderRole::Other:
              if (wanted[i].is_lengths) array = filled(array.type, {batch}, {count});
              break;
            case DecoderRole::EncoderOutput:
            case DecoderRole::EncoderMask: break;
            default: array = filled(array.type, wanted[i].shape, {0});
          }
        }
        return sample;
      };
}

}  // namespace nnplay::converter

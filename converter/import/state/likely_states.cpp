// Guessing, from a model's declarations alone, which outputs are meant to come back as inputs.
#include <algorithm>
#include <cctype>

#include "converter/import/state/pairs.h"

namespace nnplay::converter {
namespace {

/// Words that say which end of a state a tensor is, and not which state.
constexpr std::string_view kEndWords[] = {
    "past_key_values", "present", "past", "previous", "prev", "next",
    "initial",         "final",   "new",  "old",      "out",  "in"};

/// What is left of "past_key_values.0.key" or "cache_out" without those words and punctuation.
std::string stem_of(std::string name) {
  const auto is_letter = [&](size_t at) {
    return at < name.size() && std::isalpha(static_cast<unsigned char>(name[at])) != 0;
  };
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const std::string_view word : kEndWords) {
    for (size_t at = 0; (at = name.find(word, at)) != std::string::npos; ++at) {
      if (!is_letter(at - 1) && !is_letter(at + word.size())) name.erase(at, word.size());
    }
  }
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
  return name;
}

bool have_like_names(const Declaration& input, const Declaration& output) {
  const std::string from = stem_of(input.name);
  const std::string to = stem_of(output.name);
  // As in "state" and "stateN", or "h0" and "hn".
  const std::string base = from.ends_with('0') ? from.substr(0, from.size() - 1) : from;
  return !base.empty() && (to == from || to == base + 'n');
}

/// Whether the shapes could be equal or, if `surely`, are.
bool have_like_shapes(const Declaration& input, const Declaration& output, bool surely) {
  if (input.onnx_type != output.onnx_type || !input.shape || !output.shape) return false;
  return std::ranges::equal(*input.shape, *output.shape, [&](const auto& x, const auto& y) {
    if (x.extent >= 0 && y.extent >= 0) return x.extent == y.extent;
    return !surely || (!x.name.empty() && x.name == y.name);
  });
}

}  // namespace

std::vector<StatePair> likely_states(const OnnxModel& model) {
  std::vector<StatePair> pairs;
  if (model.inputs.size() < 2 || model.outputs.size() < 2) return pairs;
  const auto add_if_unique = [&](const Declaration& input, const auto& suits) {
    const auto is_free = [&](const Declaration& output) {
      return std::ranges::count(pairs, output.name, &StatePair::output) == 0 && suits(output);
    };
    if (std::ranges::count(pairs, input.name, &StatePair::input) > 0 ||
        std::ranges::count_if(model.outputs, is_free) != 1) {
      return;
    }
    pairs.push_back({input.name, std::ranges::find_if(model.outputs, is_free)->name});
  };
  for (const Declaration& input : model.inputs) {
    add_if_unique(input, [&](const Declaration& output) {
      return have_like_shapes(input, output, false) && have_like_names(input, output);
    });
  }
  // The first input and output are the signal, which often keeps its shape too.
  for (size_t i = 1; i < model.inputs.size(); ++i) {
    const Declaration& input = model.inputs[i];
    add_if_unique(input, [&](const Declaration& output) {
      return &output != model.outputs.data() && have_like_shapes(input, output, true) &&
             input.shape->size() > 2;
    });
  }
  return pairs;
}

}  // namespace nnplay::converter

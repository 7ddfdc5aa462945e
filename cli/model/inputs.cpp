#include "cli/model/inputs.h"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/console/command_line.h"
#include "cli/console/text.h"

namespace nnplay::cli {
namespace {

/// The input that `text` is meant for, and its file. Both names may hold an equals sign.
std::pair<size_t, std::string> find_input(const Model& model, const std::string& text) {
  for (size_t sign = text.rfind('='); sign != text.npos && sign > 0;
       sign = text.rfind('=', sign - 1)) {
    for (size_t i = 0; i < model.input_count(); ++i) {
      if (text.compare(0, sign, model.input(i).name) == 0) return {i, text.substr(sign + 1)};
    }
  }
  const size_t sign = text.find('=');
  if (sign != text.npos && access(text.c_str(), F_OK) != 0) {
    // Throws, and lists the names that there are.
    return {model.input_index(text.substr(0, sign)), text.substr(sign + 1)};
  }
  if (model.input_count() == 1) return {0, text};
  std::vector<std::string> names(model.input_count());
  for (size_t i = 0; i < names.size(); ++i) names[i] = quote(model.input(i).name);
  throw std::runtime_error(
      fmt::format("--input: expected NAME=FILE, got {}; the model's inputs are {}", quote(text),
                  names.empty() ? "none" : join(names, ", ")));
}

}  // namespace

Inputs read_inputs(const Model& model, const std::vector<std::string>& assignments) {
  Inputs inputs(model.input_count());
  for (const std::string& text : assignments) {
    const auto [index, path] = find_input(model, text);
    const nnp_port& port = model.input(index);
    if (inputs[index])
      throw OptionError(fmt::format("--input: {} is given twice", quote(port.name)));
    inputs[index] = read_input(port, path, print_notice);
  }
  return inputs;
}

std::vector<TensorView> views_of(const Model& model, const Inputs& inputs) {
  std::vector<TensorView> views;
  std::vector<std::string> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const nnp_port& port = model.input(i);
    if (inputs[i]) {
      views.push_back(inputs[i]->view());
    } else {
      missing.push_back(fmt::format("{} ({})", quote(port.name), format_type_and_shape(port)));
    }
  }
  if (missing.empty()) return views;
  throw std::runtime_error(
      fmt::format("missing input {}; give each as --input NAME=FILE", join(missing, ", ")));
}

}  // namespace nnplay::cli

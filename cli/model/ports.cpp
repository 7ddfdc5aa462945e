// A model's inputs, outputs and states, spelt for people and for JSON.
#include "cli/model/ports.h"

#include <fmt/core.h>

#include "cli/console/text.h"

namespace nnplay::cli {
namespace {

std::string format_axis(const nnp_port& port, uint32_t axis) {
  if (port.shape[axis] >= 0) return std::to_string(port.shape[axis]);
  const std::string name = printable(port.axis_names[axis]);
  const int64_t min = port.min_shape[axis];
  const int64_t max = port.max_shape[axis];
  if (min <= 1 && max == INT64_MAX) return name.empty() ? "?" : name;
  return fmt::format("{}{}{}..{}", name, name.empty() ? "" : "=", min,
                     max == INT64_MAX ? "" : std::to_string(max));
}

std::string pixel_format_name(const nnp_port& port) {
  return pixel_format_names().at(port.pixels - NNP_PIXELS_RGB);
}

std::string fit_name(const nnp_port& port) { return fit_names().at(port.fit - NNP_FIT_STRETCH); }

std::string format_pixels(const nnp_port& port) {
  if (port.pixels == NNP_PIXELS_NONE) return "";
  std::string pixels = pixel_format_name(port) + " pixels";
  if (port.fit == NNP_FIT_NONE) return pixels;
  return fmt::format("{}, {} to {}x{}", pixels, fit_name(port), port.fitted_height,
                     port.fitted_width);
}

Json fit_to_json(const nnp_port& port) {
  if (port.fit == NNP_FIT_NONE) return {};
  return Json::Object{
      {"mode", fit_name(port)}, {"height", port.fitted_height}, {"width", port.fitted_width}};
}

std::vector<std::string> table_row(const char* role, const nnp_port& port) {
  return {role, port.name, nnp_type_name(port.type), format_port_shape(port), format_pixels(port)};
}

Json to_json(const nnp_port& port) {
  const auto axes = [&](const auto* values) { return Json::list_of(std::span(values, port.rank)); };
  Json::List max_shape;
  for (const int64_t max : std::span(port.max_shape, port.rank)) {
    max_shape.push_back(max == INT64_MAX ? Json() : Json(max));
  }
  return Json::Object{
      {"name", port.name},
      {"type", nnp_type_name(port.type)},
      {"shape", axes(port.shape)},
      {"axis_names", axes(port.axis_names)},
      {"min_shape", axes(port.min_shape)},
      {"max_shape", max_shape},
      {"typical_shape", axes(port.typical_shape)},
      {"pixels", port.pixels == NNP_PIXELS_NONE ? Json() : Json(pixel_format_name(port))},
      {"fit", fit_to_json(port)}};
}

}  // namespace

std::vector<std::string> pixel_format_names() { return {"rgb", "bgr", "rgba", "bgra", "gray"}; }

std::vector<std::string> fit_names() { return {"stretch", "crop", "letterbox"}; }

std::string format_port_shape(const nnp_port& port) {
  std::vector<std::string> axes(port.rank);
  for (uint32_t axis = 0; axis < port.rank; ++axis) axes[axis] = format_axis(port, axis);
  return '[' + join(axes, ", ") + ']';
}

void print_ports(const Model& model) {
  Table rows;
  for (size_t i = 0; i < model.input_count(); ++i)
    rows.push_back(table_row("input", model.input(i)));
  for (size_t i = 0; i < model.output_count(); ++i)
    rows.push_back(table_row("output", model.output(i)));
  for (size_t i = 0; i < model.state_count(); ++i)
    rows.push_back(table_row("state", model.state(i)));
  print_table(rows, "lllll");
}

Json::Object ports_to_json(const Model& model) {
  Json::List inputs(model.input_count());
  Json::List outputs(model.output_count());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = to_json(model.input(i));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = to_json(model.output(i));
  Json::List states(model.state_count());
  for (size_t i = 0; i < states.size(); ++i) states[i] = to_json(model.state(i));
  return {{"inputs", inputs}, {"outputs", outputs}, {"states", states}};
}

}  // namespace nnplay::cli

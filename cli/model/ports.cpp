// A model's inputs, outputs and states, spelt for people and for JSON.
#include "cli/model/ports.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/console/text.h"
#include "converter/user_input/model_input.h"

namespace nnplay::cli {
namespace {

bool rank_varies(const nnp_port& port) { return (port.flags & NNP_PORT_RANK_VARIES) != 0; }

bool takes_frames(const nnp_port& port) {
  return port.pixels == NNP_PIXELS_NV12 || port.pixels == NNP_PIXELS_I420;
}

std::string format_pixels(const nnp_port& port) {
  if (port.pixels == NNP_PIXELS_NONE) return "";
  std::string pixels = fmt::format("{} pixels", choice_name(kPixelsChoices, port.pixels));
  if (takes_frames(port)) {
    pixels += fmt::format(" ({}, {} range)", choice_name(kYuvMatrixChoices, port.yuv_matrix),
                          choice_name(kYuvRangeChoices, port.yuv_range));
  }
  if (port.fit == NNP_FIT_NONE) return pixels;
  return fmt::format("{}, {} to {}x{}", pixels, choice_name(kFitChoices, port.fit),
                     port.fitted_height, port.fitted_width);
}

Json yuv_to_json(const nnp_port& port) {
  if (!takes_frames(port)) return {};
  return {{"matrix", choice_name(kYuvMatrixChoices, port.yuv_matrix)},
          {"range", choice_name(kYuvRangeChoices, port.yuv_range)}};
}

Json fit_to_json(const nnp_port& port) {
  if (port.fit == NNP_FIT_NONE) return {};
  return {{"mode", choice_name(kFitChoices, port.fit)},
          {"height", port.fitted_height},
          {"width", port.fitted_width}};
}

struct PortKind {
  const char* name;
  /// Null past the last.
  const nnp_port* (*at)(const nnp_model*, uint32_t);
};
constexpr PortKind kPortKinds[] = {
    {"input", nnp_model_input}, {"output", nnp_model_output}, {"state", nnp_model_state}};

Json port_to_json(const nnp_port& port) {
  const auto axes = [&](const auto* values) { return std::span(values, port.rank); };
  Json::array_t max_shape;
  for (const int64_t max : std::span(port.max_shape, port.rank)) {
    max_shape.push_back(max == INT64_MAX ? Json() : Json(max));
  }
  return {
      {"name", port.name},
      {"type", nnp_type_name(port.type)},
      {"shape", axes(port.shape)},
      {"rank_varies", rank_varies(port)},
      {"axis_names", axes(port.axis_names)},
      {"min_shape", axes(port.min_shape)},
      {"max_shape", max_shape},
      {"typical_shape", axes(port.typical_shape)},
      {"pixels",
       port.pixels == NNP_PIXELS_NONE ? Json() : Json(choice_name(kPixelsChoices, port.pixels))},
      {"yuv", yuv_to_json(port)},
      {"fit", fit_to_json(port)}};
}

/// Of many states that differ only in their names, as a decoder's caches do, leaves the first.
void abbreviate_states(Table& rows) {
  constexpr int64_t kMostListed = 4;
  for (auto first = rows.begin(); first != rows.end(); ++first) {
    const auto is_alike = [&](const auto& row) {
      return row[0] == "state" && std::equal(row.begin() + 2, row.end(), first->begin() + 2);
    };
    const int64_t count = std::count_if(first, rows.end(), is_alike);
    if (!is_alike(*first) || count <= kMostListed) continue;
    rows.erase(std::remove_if(first + 1, rows.end(), is_alike), rows.end());
    (*first)[1] += fmt::format(" and {} more", count - 1);
  }
}

}  // namespace

void print_ports(const Model& model, bool is_brief) {
  Table rows;
  for (const auto& [kind, at] : kPortKinds) {
    for (uint32_t i = 0; const nnp_port* port = at(model.get(), i); ++i) {
      rows.push_back({kind, port->name, nnp_type_name(port->type), format_port_shape(*port),
                      rank_varies(*port) ? "or fewer axes" : format_pixels(*port)});
    }
  }
  if (is_brief) abbreviate_states(rows);
  print_table(rows, "lllll");
}

Json ports_to_json(const Model& model) {
  Json ports;
  for (const auto& [kind, at] : kPortKinds) {
    Json& list = ports[fmt::format("{}s", kind)] = Json::array();
    for (uint32_t i = 0; const nnp_port* port = at(model.get(), i); ++i) {
      list.push_back(port_to_json(*port));
    }
  }
  return ports;
}

}  // namespace nnplay::cli

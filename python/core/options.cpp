#include "python/core/options.h"

#include "python/core/arrays.h"
#include "python/core/text.h"

namespace nnplay::python {
namespace {

/// Applies `read` to each item of a list, or to each value of a dict.
template <class Read>
auto list_from(nb::handle items, const Read& read) {
  std::vector<decltype(read(items))> values;
  for (const nb::handle item : items) values.push_back(read(item));
  return values;
}

template <class Read>
auto map_from(nb::handle items, const Read& read) {
  std::map<std::string, decltype(read(items))> values;
  for (const auto& [key, item] : nb::cast<nb::dict>(items)) values[from_str(key)] = read(item);
  return values;
}

/// Choices arrive as their numbers.
template <class Enum>
Enum choice_from(nb::handle number) {
  return static_cast<Enum>(nb::cast<int>(number));
}

SizeRange range_from(nb::handle ends) {
  return {nb::cast<int64_t>(ends[0]), nb::cast<int64_t>(ends[1])};
}

ImageOptions image_from(nb::handle image) {
  return {.mean = nb::cast<std::vector<float>>(image["mean"]),
          .std = nb::cast<std::vector<float>>(image["std"]),
          .pixels = choice_from<nnp_pixels>(image["pixels"]),
          .model_order = choice_from<nnp_pixels>(image["model_order"]),
          .fit = choice_from<nnp_fit>(image["fit"]),
          .border = nb::cast<std::vector<float>>(image["border"])};
}

template <class Number>
void read_if_given(nb::handle value, Number& number) {
  if (!value.is_none()) number = nb::cast<Number>(value);
}

}  // namespace

std::vector<const nnp_layer*> read_plugins(nb::handle paths) {
  return open_plugins(list_from(paths, from_str));
}

ConvertOptions read_options(const nb::dict& given) {
  ConvertOptions options;
  options.shapes =
      map_from(given["shapes"], [](nb::handle axes) { return list_from(axes, range_from); });
  options.dims = map_from(given["dims"], range_from);
  for (const auto& [key, value] : nb::cast<nb::dict>(given["constants"])) {
    const std::string name = from_str(key);
    options.constants[name] = to_array(value, 0, name);
  }
  options.outputs = list_from(given["outputs"], from_str);
  options.channels_last = list_from(given["channels_last"], from_str);
  options.images = map_from(given["images"], image_from);
  options.states = list_from(given["states"], [](nb::handle pair) {
    return StatePair{from_str(pair[0]), from_str(pair[1])};
  });
  options.stream = nb::cast<bool>(given["stream"]);
  options.metadata = map_from(given["metadata"], from_str);
  options.optimize = choice_from<Optimize>(given["optimize"]);
  options.weights = choice_from<Weights>(given["weights"]);
  options.quantization = choice_from<Quantization>(given["quantize"]);
  options.max_error = nb::cast<std::optional<double>>(given["max_error"]);
  options.backend = choice_from<Backend>(given["backend"]);
  options.placements = map_from(given["place"], choice_from<Backend>);
  options.function_libraries = list_from(given["functions"], from_str);
  options.layers = read_plugins(given["plugins"]);
  options.strip = nb::cast<bool>(given["strip"]);
  read_if_given(given["max_nodes"], options.limits.max_nodes);
  read_if_given(given["max_constant_bytes"], options.limits.max_constant_bytes);
  read_if_given(given["max_arena_bytes"], options.limits.max_arena_bytes);
  read_if_given(given["max_run_seconds"], options.limits.max_run_seconds);
  return options;
}

}  // namespace nnplay::python

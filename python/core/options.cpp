#include "python/core/options.h"

#include "converter/user_input/flags.h"
#include "python/core/arrays.h"
#include "python/core/text.h"

namespace nnplay::python {

std::vector<const nnp_layer*> read_plugins(nb::handle paths) {
  return open_plugins(from_strs(paths));
}

ConvertOptions read_options(const nb::dict& given) {
  Arguments arguments;
  for (const auto& [flag, values] : nb::cast<nb::dict>(given["flags"])) {
    arguments.given[from_str(flag)] = from_strs(values);
  }
  ConvertOptions options = parse_conversion_flags(arguments);
  for (const auto& [key, value] : nb::cast<nb::dict>(given["constants"])) {
    const std::string name = from_str(key);
    options.constants[name] = to_array(value, 0, name);
  }
  for (const auto& [input, output] : nb::cast<nb::dict>(given["states"])) {
    options.states.push_back({from_str(input), from_str(output)});
  }
  options.outputs = from_strs(given["outputs"]);
  options.metadata = from_str_dict(given["metadata"]);
  return options;
}

}  // namespace nnplay::python

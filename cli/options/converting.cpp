#include "cli/options/converting.h"

#include "cli/console/progress.h"
#include "cli/console/text.h"
#include "cli/options/conversion.h"
#include "cli/options/limits.h"
#include "cli/options/plugins.h"

namespace nnplay::cli {
namespace {

/// Calls `convert` with the options, and returns its summary.
template <typename Convert>
ConvertSummary convert_with_progress(const Arguments& arguments, Convert convert) {
  ConvertOptions options = parse_conversion_options(arguments);
  Progress progress;
  options.progress = std::ref(progress);
  ConvertSummary summary = convert(options);
  progress.erase();
  for (const std::string& notice : summary.notices) print_notice(notice);
  return summary;
}

}  // namespace

ConvertSummary convert_to_file(const Arguments& arguments, const std::string& path) {
  return convert_with_progress(arguments, [&](const ConvertOptions& options) {
    return convert(arguments.text("model"), path, options);
  });
}

std::vector<std::byte> convert_to_bytes(const Arguments& arguments) {
  std::vector<std::byte> bytes;
  convert_with_progress(arguments, [&](const ConvertOptions& options) {
    ConvertSummary summary;
    bytes = convert_to_memory(arguments.text("model"), options, &summary);
    return summary;
  });
  return bytes;
}

Model convert_to_model(const Arguments& arguments) {
  return Model(convert_to_bytes(arguments),
               parse_load_limits(arguments, 0, plugin_layers(arguments)));
}

}  // namespace nnplay::cli

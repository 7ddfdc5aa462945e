// A model's steps, spelt for people and for JSON.
#include "cli/model/steps.h"

#include <fmt/core.h>

#include <string_view>

#include "cli/console/text.h"

namespace nnplay::cli {

std::string format_nodes(const nnp_step& step) {
  // Enough for a convolution with its normalisation, residual and activation.
  constexpr uint32_t kMaxShown = 4;
  const uint32_t shown = std::min(step.node_count, kMaxShown);
  const std::string names = join({step.nodes, step.nodes + shown}, ", ");
  return shown == step.node_count ? names
                                  : fmt::format("{} and {} more", names, step.node_count - shown);
}

std::string format_backend(const nnp_step& step, const nnp_step_profile& profile) {
  const std::string_view actual = profile.backend;
  if (actual.empty() || actual == step.backend) return step.backend;
  return fmt::format("{} (runs {})", step.backend, actual);
}

Json step_to_json(const nnp_step& step, const nnp_step_profile& profile) {
  Json object = {{"kind", step.kind},
                 {"backend", step.backend},
                 {"runs_on", *profile.backend != 0 ? Json(profile.backend) : Json()},
                 {"nodes", std::span(step.nodes, step.node_count)},
                 {"description", profile.description},
                 {"flops", profile.flops}};
  if (step.layer_name != nullptr) {
    object["layer"] = {
        {"domain", step.layer_domain}, {"name", step.layer_name}, {"version", step.layer_version}};
  }
  return object;
}

}  // namespace nnplay::cli

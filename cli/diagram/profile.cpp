#include "cli/diagram/profile.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/console/text.h"
#include "cli/data/files.h"
#include "cli/model/steps.h"

namespace nnplay::cli {

Profile::Profile(std::string path, const Model& model)
    : path_(std::move(path)), report_(Json::parse(read_file(path_))) {
  if (std::ranges::count(report_.keys(), "steps") == 0 || report_["isa"].text().empty()) {
    throw std::runtime_error(fmt::format(
        "{} is not a profile; make one with `nnplay-bench MODEL.nnp --profile --json > FILE`",
        quote(path_)));
  }
  const size_t steps = report_["steps"].items().size();
  if (steps != model.step_count()) {
    reject(fmt::format("it has {} steps, and the model {}", steps, model.step_count()));
  }
  for (size_t i = 0; i < steps; ++i) {
    const nnp_step& own = model.step(i);
    const Json& measured = step(i);
    // Either file may be the other, stripped.
    const bool named = own.node_count > 0 && !measured["nodes"].items().empty();
    const Json nodes = Json::list_of(std::span(own.nodes, own.node_count));
    if (measured["kind"].text() != own.kind || measured["backend"].text() != own.backend ||
        (named && measured["nodes"].dump() != nodes.dump())) {
      reject(fmt::format("its step {} is not the {} {} of {}", i, own.backend, own.kind,
                         own.node_count > 0 ? quote(format_nodes(own)) : "the model"));
    }
  }
}

void Profile::reject(const std::string& difference) const {
  throw std::runtime_error(fmt::format(
      "{} is the profile of another model, or of another conversion: {}. Profile this one with "
      "`nnplay-bench MODEL.nnp --profile --json`",
      quote(path_), difference));
}

std::vector<int64_t> Profile::shape_of(const nnp_port& input) const {
  // JSON cannot hold every byte of a name.
  const std::string key = Json::parse(Json(input.name).dump()).text();
  const Json& shapes = report_["input_shapes"];
  if (std::ranges::count(shapes.keys(), key) == 0) reject("it has no input " + quote(input.name));
  std::vector<int64_t> shape;
  for (const Json& extent : shapes[key].items()) shape.push_back(extent.integer());
  try {
    check_shape(input, shape, "the profile");
  } catch (const std::runtime_error& error) {
    reject(error.what());
  }
  return shape;
}

void Profile::impose_shapes(const Model& model, InputSizes& sizes) const {
  for (size_t i = 0; i < model.input_count(); ++i) {
    const nnp_port& input = model.input(i);
    const std::vector<int64_t> shape = shape_of(input);
    bool agrees = sizes.shapes.try_emplace(input.name, shape).first->second == shape;
    for (uint32_t axis = 0; axis < input.rank; ++axis) {
      const auto dim = sizes.dims.find(input.axis_names[axis]);
      agrees = agrees && (dim == sizes.dims.end() || dim->second == shape[axis]);
    }
    if (agrees) continue;
    throw std::runtime_error(fmt::format(
        "{} was measured with {} as {}; leave out --shape and --dim, or profile at those",
        quote(path_), quote(input.name), format_shape(shape)));
  }
}

void Profile::check_work(Player& player, const Model& model, const ProgramOutline& program) const {
  // The profile does not tell how long a cache was, nor what sizes the data gave.
  for (size_t i = 0; i < model.state_count(); ++i) {
    const nnp_port& state = model.state(i);
    if (std::count(state.shape, state.shape + state.rank, -1) > 0) return;
  }
  const auto varies = [](const ProgramOutline::Operand& operand) {
    return std::ranges::count(operand.shape, -1) > 0;
  };
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const ProgramOutline::Step& outlined = program.steps[i];
    if (std::ranges::any_of(outlined.reads, varies) || std::ranges::any_of(outlined.writes, varies))
      continue;
    const uint64_t own = player.step_profile(i).flops;
    const auto measured = static_cast<uint64_t>(step(i)["flops"].integer());
    if (own == 0 || measured == 0 || own == measured) continue;
    reject(fmt::format("its step {} takes {} operations, and the model's {}", i, measured, own));
  }
}

std::string Profile::summary() const {
  const int64_t threads = report_["threads"].integer();
  return fmt::format("median {}, {} on {} thread{}", format_duration(report_["median_us"].number()),
                     report_["isa"].text(), threads, threads == 1 ? "" : "s");
}

}  // namespace nnplay::cli

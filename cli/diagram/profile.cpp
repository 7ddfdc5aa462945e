#include "cli/diagram/profile.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/console/json.h"
#include "cli/console/text.h"
#include "cli/data/text_file.h"
#include "cli/model/steps.h"

namespace nnplay::cli {
namespace {

/// A name as a report has it, since JSON cannot hold every byte.
std::string as_reported(const char* name) {
  return Json::parse(format_json(name)).get<std::string>();
}

MeasuredStep read_step(const Json& step) {
  const Json& runs_on = step.at("runs_on");
  return {.kind = step.at("kind").get<std::string>(),
          .backend = step.at("backend").get<std::string>(),
          .runs_on = runs_on.is_null() ? "" : runs_on.get<std::string>(),
          .description = step.at("description").get<std::string>(),
          .nodes = step.at("nodes").get<std::vector<std::string>>(),
          .flops = step.at("flops").get<uint64_t>(),
          .calls = step.at("calls").get<uint64_t>(),
          .time_us = step.at("time_us").get<double>(),
          .gflops = step.at("gflops").get<double>()};
}

}  // namespace

void Profile::read_report() try {
  // Copying a value recurses, so what lies deeper than in any report is dropped.
  constexpr int kDeepest = 16;
  const auto keep = [](int depth, auto, const Json&) { return depth < kDeepest; };
  const Json report = Json::parse(read_text(path_), keep);
  for (const Json& step : report.at("steps")) steps_.push_back(read_step(step));
  report.at("input_shapes").get_to(input_shapes_);
  const int threads = report.at("threads").get<int>();
  summary_ = fmt::format("median {}, {} on {} thread{}",
                         format_duration(report.at("median_us").get<double>()),
                         report.at("isa").get<std::string>(), threads, threads == 1 ? "" : "s");
} catch (const Json::exception&) {
  throw std::runtime_error(fmt::format(
      "{} is not a profile; make one with `nnplay-bench MODEL.nnp --profile --json > FILE`",
      quote(path_)));
}

Profile::Profile(std::string path, const Model& model) : path_(std::move(path)) {
  read_report();
  if (steps_.size() != model.step_count()) {
    reject(fmt::format("it has {} steps, and the model {}", steps_.size(), model.step_count()));
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    const nnp_step& own = model.step(i);
    const MeasuredStep& measured = steps_[i];
    // Either file may have been converted with --strip, which leaves no names to compare.
    const bool named = own.node_count > 0 && !measured.nodes.empty();
    const std::span nodes(own.nodes, own.node_count);
    if (measured.kind != own.kind || measured.backend != own.backend ||
        (named && !std::ranges::equal(nodes, measured.nodes, {}, as_reported))) {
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
  const auto found = input_shapes_.find(as_reported(input.name));
  if (found == input_shapes_.end()) reject("it has no input " + quote(input.name));
  try {
    check_shape(input, found->second, "the profile");
  } catch (const std::runtime_error& error) {
    reject(error.what());
  }
  return found->second;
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
  // The profile does not tell how long a cache was, nor what sizes the data gave, so steps whose
  // work depends on either cannot be compared.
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
    const uint64_t measured = steps_[i].flops;
    if (own == 0 || measured == 0 || own == measured) continue;
    reject(fmt::format("its step {} takes {} operations, and the model's {}", i, measured, own));
  }
}

}  // namespace nnplay::cli

// nnplay-bench: times a model's loading, its first run and its steady runs, and profiles its steps.
#include <fmt/core.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/console/text.h"
#include "cli/model/held_states.h"
#include "cli/model/seeded_inputs.h"
#include "cli/model/steps.h"
#include "cli/model/timing.h"
#include "cli/options/limits.h"
#include "cli/options/playing.h"

namespace nnplay::cli {
namespace {

struct Report {
  std::vector<TensorView> inputs;
  double load_us = 0;
  double first_run_us = 0;
  Latency latency;
  uint64_t peak_rss_bytes = 0;
  /// 0 without --profile.
  int64_t profiled_runs = 0;
};

/// A step's mean time in one run of the model, and its speed on average and in its fastest call.
struct StepSpeed {
  StepSpeed(const nnp_step_profile& profile, int64_t runs)
      : time_us(profile.total_ns / 1e3 / runs),
        gflops(profile.total_ns ? 1.0 * profile.flops * profile.calls / profile.total_ns : 0),
        best_gflops(profile.min_ns ? 1.0 * profile.flops / profile.min_ns : 0) {}

  double time_us;
  double gflops;
  double best_gflops;
};

Json profile_to_json(const Model& model, Player& player, int64_t runs) {
  Json::array_t steps;
  for (size_t i = 0; i < model.step_count(); ++i) {
    const nnp_step_profile profile = player.step_profile(i);
    const StepSpeed speed(profile, runs);
    Json step = step_to_json(model.step(i), profile);
    step.update({{"calls", profile.calls},
                 {"time_us", speed.time_us},
                 {"min_us", profile.min_ns / 1e3},
                 {"gflops", speed.gflops},
                 {"best_gflops", speed.best_gflops}});
    steps.emplace_back(step);
  }
  return steps;
}

void print_json(const Model& model, Player& player, const Report& report) {
  Json shapes = Json::object();
  for (size_t i = 0; i < report.inputs.size(); ++i) {
    shapes[model.input(i).name] = report.inputs[i].shape();
  }
  Json json = {{"input_shapes", shapes},
               {"isa", player.isa()},
               {"threads", player.threads()},
               {"load_us", report.load_us},
               {"first_run_us", report.first_run_us},
               {"runs", report.latency.runs},
               {"min_us", report.latency.min_us},
               {"median_us", report.latency.median_us},
               {"p99_us", report.latency.p99_us},
               {"arena_bytes", player.arena_bytes()},
               {"peak_rss_bytes", report.peak_rss_bytes}};
  if (report.profiled_runs > 0)
    json["steps"] = profile_to_json(model, player, report.profiled_runs);
  print_report(json);
}

void print_profile(const Model& model, Player& player, int64_t runs) {
  double total_ns = 0;
  for (size_t i = 0; i < model.step_count(); ++i) total_ns += player.step_profile(i).total_ns;
  const auto format_speed = [](double gflops) {
    return gflops > 0 ? fmt::format("{:.1f}", gflops) : "";
  };
  Table rows = {
      {"step", "kind", "backend", "us", "share", "GFLOP/s", "best", "description", "nodes"}};
  for (size_t i = 0; i < model.step_count(); ++i) {
    const nnp_step_profile profile = player.step_profile(i);
    const StepSpeed speed(profile, runs);
    rows.push_back({std::to_string(i), model.step(i).kind, format_backend(model.step(i), profile),
                    fmt::format("{:.1f}", speed.time_us),
                    fmt::format("{:.1f}%", 100 * profile.total_ns / std::max(total_ns, 1.0)),
                    format_speed(speed.gflops), format_speed(speed.best_gflops),
                    profile.description, format_nodes(model.step(i))});
  }
  print_table(rows, "rllrrrrll");
  fmt::print("\n");
}

void print_text(const Model& model, Player& player, const Report& report) {
  if (report.profiled_runs > 0) print_profile(model, player, report.profiled_runs);
  Table rows;
  for (size_t i = 0; i < report.inputs.size(); ++i) {
    rows.push_back({"input", fmt::format("{} {}", model.input(i).name,
                                         format_shape(report.inputs[i].shape()))});
  }
  const Latency& latency = report.latency;
  rows.insert(
      rows.end(),
      {{"kernels", fmt::format("{} on {} thread{}", player.isa(), player.threads(),
                               player.threads() == 1 ? "" : "s")},
       {"load", format_duration(report.load_us)},
       {"first run", format_duration(report.first_run_us)},
       {"latency", fmt::format("median {}, min {}, p99 {} over {} runs",
                               format_duration(latency.median_us), format_duration(latency.min_us),
                               format_duration(latency.p99_us), latency.runs)},
       {"memory", fmt::format("arena {}, peak resident {}", format_bytes(player.arena_bytes()),
                              format_bytes(report.peak_rss_bytes))}});
  print_table(rows, "ll");
}

void bench_model(const Arguments& arguments) {
  const double seconds = arguments.amount("--seconds", 1);
  const InputSizes sizes = parse_input_sizes(arguments);
  const nnp_player_options options = parse_player_options(arguments);
  nnp_run_options run_options = parse_run_limits(arguments);

  const Stopwatch loading;
  const Model model = load_model(arguments);
  Player player(model, options);
  Report report{.load_us = loading.microseconds()};

  Inputs inputs = read_inputs(model, arguments.all("--input"));
  seed_missing_inputs(model, sizes, options.memory_limit, inputs);
  report.inputs = views_of(model, inputs);
  // A run is timed up to the point where the caller has its own copy of the outputs.
  std::vector<std::vector<std::byte>> outputs(model.output_count());
  const auto run = [&] {
    player.run(report.inputs, run_options);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::span<const std::byte> bytes = player.output(i).bytes();
      outputs[i].assign(bytes.begin(), bytes.end());
    }
  };

  const HeldStates states(model, report.inputs, sizes.dims);
  const auto set_up = [&] { states.restore(player); };

  set_up();
  const Stopwatch first_run;
  run();
  report.first_run_us = first_run.microseconds();
  report.latency = measure_latency(seconds, run, set_up);
  report.peak_rss_bytes = peak_rss_bytes();
  // Profiled apart, so that reading the clock at each step does not count in the latency.
  if (arguments.has("--profile")) {
    run_options.profile = 1;
    const auto profile = [&] { player.run(report.inputs, run_options); };
    report.profiled_runs = measure_latency(seconds, profile, set_up).runs;
  }
  arguments.has("--json") ? print_json(model, player, report) : print_text(model, player, report);
}

}  // namespace

Command bench_command() {
  return {.name = "nnplay-bench",
          .summary = "Times a .nnp file. Inputs that are not given are made from a fixed seed.",
          .example = "nnplay-bench resnet18.nnp --dim batch=4 --threads 1 --profile",
          .options = with_playing_options(
              {{"--dim", "NAME=128", "A named dimension's size in seeded inputs and states",
                Occurs::Repeated},
               {"--shape", "NAME=1x3x224x224", "A seeded input's shape", Occurs::Repeated},
               {"--seconds", "S", "How long to time (1)"},
               {"--profile", "", "Time each step too, for as long again"},
               json_option()}),
          .run = bench_model};
}

}  // namespace nnplay::cli

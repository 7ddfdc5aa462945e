#include "ort_api/options.h"

#include <fmt/format.h>

#include <atomic>
#include <cctype>
#include <cstdlib>

#include "ort_api/value.h"

/// Clients copy the keys and values out in two arrays.
struct OrtKeyValuePairs {
  nnplay::ort::Entries entries;
  mutable std::vector<const char*> keys;
  mutable std::vector<const char*> values;
};

namespace nnplay::ort {
namespace {

const char* entry_of(const Entries& entries, std::string_view key) {
  const auto found = entries.find(key);
  return found != entries.end() ? found->second.c_str() : nullptr;
}

void choose(const Entries& entries, const std::string& option, const auto& choices, auto& value) {
  std::string variable = "NNPLAY_" + option;
  for (char& letter : variable) letter = static_cast<char>(std::toupper(letter));
  const char* entry = entry_of(entries, "nnplay." + option);
  const char* name = entry != nullptr ? entry : std::getenv(variable.c_str());
  if (name == nullptr || *name == '\0') return;
  const auto* choice = find_choice(choices, name);
  if (choice == nullptr) {
    std::string names;
    for (const auto& known : choices) names.append("|").append(known.name);
    reject(fmt::format(R"({}: expected {}, got "{}")",
                       entry != nullptr ? "nnplay." + option : variable, names.substr(1), name));
  }
  value = choice->value;
}

void add_environments(OrtApi& api) {
  using Threading = OrtThreadingOptions;
  static constexpr auto kCreate = [](OrtLoggingFunction log, void* context, OrtLoggingLevel level,
                                     const char* id, const Threading* threading, OrtEnv** out) {
    *out = new OrtEnv{level, id != nullptr ? id : "", log, context,
                      threading != nullptr ? *threading : Threading{}};
  };
  implement(api.CreateEnvWithCustomLoggerAndGlobalThreadPools, kCreate);
  implement(api.CreateEnvWithGlobalThreadPools,
            [](auto... rest) { kCreate(nullptr, nullptr, rest...); });
  implement(api.CreateEnvWithCustomLogger,
            [](auto log, void* context, auto level, const char* id, OrtEnv** out) {
              kCreate(log, context, level, id, nullptr, out);
            });
  implement(api.CreateEnv, [](auto level, const char* id, OrtEnv** out) {
    kCreate(nullptr, nullptr, level, id, nullptr, out);
  });
  implement(api.CreateEnvWithOptions, [](const OrtEnvCreationOptions* given, OrtEnv** out) {
    kCreate(given->custom_logging_function, given->custom_logging_param,
            static_cast<OrtLoggingLevel>(given->logging_severity_level), given->log_id,
            given->threading_options, out);
  });
  implement(api.UpdateEnvWithCustomLogLevel, [](OrtEnv* env, auto level) { env->level = level; });
  create_default(api.CreateThreadingOptions);
  implement(api.SetGlobalIntraOpNumThreads,
            [](Threading* options, int threads) { options->threads = threads; });
  release_by_delete(api.ReleaseEnv, api.ReleaseThreadingOptions);
  accept(api.EnableTelemetryEvents, api.DisableTelemetryEvents, api.SetLanguageProjection,
         api.SetGlobalInterOpNumThreads, api.SetGlobalSpinControl, api.SetGlobalDenormalAsZero,
         api.SetGlobalIntraOpThreadAffinity);

  implement(api.GetAvailableProviders, [](char*** names, int* count) {
    static char cpu[] = "CPUExecutionProvider";
    static char* providers[] = {cpu};
    *names = providers;
    *count = 1;
  });
  accept(api.ReleaseAvailableProviders);
  implement(api.GetEpDevices, [](const OrtEnv*, auto** devices, size_t* count) {
    *devices = nullptr;
    *count = 0;
  });
}

void add_key_value_pairs(OrtApi& api) {
  using Pairs = OrtKeyValuePairs;
  implement(api.CreateKeyValuePairs, [](Pairs** out) { *out = new Pairs; });
  implement(api.AddKeyValuePair, [](Pairs* pairs, const char* key, const char* value) {
    if (key != nullptr && value != nullptr) pairs->entries[key] = value;
  });
  implement(api.RemoveKeyValuePair,
            [](Pairs* pairs, const char* key) { pairs->entries.erase(key); });
  implement(api.GetKeyValue,
            [](const Pairs* pairs, const char* key) { return entry_of(pairs->entries, key); });
  implement(api.GetKeyValuePairs,
            [](const Pairs* pairs, auto** keys, auto** values, size_t* count) {
              pairs->keys.clear();
              pairs->values.clear();
              for (const auto& [key, value] : pairs->entries) {
                pairs->keys.push_back(key.c_str());
                pairs->values.push_back(value.c_str());
              }
              *keys = pairs->keys.data();
              *values = pairs->values.data();
              *count = pairs->keys.size();
            });
  implement(api.GetSessionOptionsConfigEntries, [](const OrtSessionOptions* options, Pairs** out) {
    *out = new Pairs{options->entries};
  });
  release_by_delete(api.ReleaseKeyValuePairs);
}

/// Without `text`, it only says how much room that needs.
void copy_entry(const OrtSessionOptions* options, const char* key, char* text, size_t* size) {
  const char* entry = entry_of(options->entries, key);
  if (entry == nullptr) reject(fmt::format(R"(the options have no entry "{}")", key));
  const size_t room = std::exchange(*size, std::string_view(entry).size() + 1);
  if (text == nullptr) return;
  if (room < *size) reject(fmt::format(R"(the entry "{}" needs {} bytes)", key, *size));
  std::copy_n(entry, *size, text);
}

void add_session_options(OrtApi& api) {
  using Options = OrtSessionOptions;
  create_default(api.CreateSessionOptions);
  implement(api.CloneSessionOptions,
            [](const Options* options, Options** out) { *out = new Options(*options); });
  release_by_delete(api.ReleaseSessionOptions);

  implement(api.SetIntraOpNumThreads, [](Options* options, int threads) {
    options->settings.threads = std::max(threads, 0);
  });
  implement(api.DisablePerSessionThreads,
            [](Options* options) { options->has_own_threads = false; });
  implement(api.SetSessionGraphOptimizationLevel, [](Options* options, auto level) {
    options->settings.conversion.optimize =
        level == ORT_DISABLE_ALL ? Optimize::None : Optimize::Speed;
  });
  implement(api.SetOptimizedModelFilePath,
            [](Options* options, const char* path) { options->settings.optimized_path = path; });
  implement(api.AddFreeDimensionOverrideByName,
            [](Options* options, const char* name, int64_t size) {
              options->settings.free_dimensions[name] = size;
            });
  implement(api.AddInitializer, [](Options* options, const char* name, const OrtValue* value) {
    options->settings.initializers[name] = session::copy_of(numbers_in(value).tensor);
  });
  implement(api.AddSessionConfigEntry, [](Options* options, const char* key, const char* value) {
    options->entries[key] = value;
  });
  implement(api.HasSessionConfigEntry, [](const Options* options, const char* key, int* out) {
    *out = options->entries.contains(key) ? 1 : 0;
  });
  implement(api.GetSessionConfigEntry, [](auto... arguments) { copy_entry(arguments...); });
  accept(api.SetSessionExecutionMode, api.SetInterOpNumThreads, api.EnableProfiling,
         api.DisableProfiling, api.EnableMemPattern, api.DisableMemPattern, api.EnableCpuMemArena,
         api.DisableCpuMemArena, api.SetSessionLogId, api.SetSessionLogVerbosityLevel,
         api.SetSessionLogSeverityLevel, api.SetUserLoggingFunction, api.AddFreeDimensionOverride,
         api.SetDeterministicCompute, api.SessionOptionsSetEpSelectionPolicy);
}

void add_run_options(OrtApi& api) {
  using Options = OrtRunOptions;
  create_default(api.CreateRunOptions);
  release_by_delete(api.ReleaseRunOptions);
  implement(api.RunOptionsSetTerminate,
            [](Options* options) { std::atomic_ref(options->terminates).store(1); });
  implement(api.RunOptionsUnsetTerminate,
            [](Options* options) { std::atomic_ref(options->terminates).store(0); });
  implement(api.RunOptionsSetRunLogVerbosityLevel,
            [](Options* options, int level) { options->verbosity = level; });
  implement(api.RunOptionsGetRunLogVerbosityLevel,
            [](const Options* options, int* out) { *out = options->verbosity; });
  implement(api.RunOptionsSetRunLogSeverityLevel,
            [](Options* options, int level) { options->severity = level; });
  implement(api.RunOptionsGetRunLogSeverityLevel,
            [](const Options* options, int* out) { *out = options->severity; });
  implement(api.RunOptionsSetRunTag,
            [](Options* options, const char* tag) { options->tag = tag != nullptr ? tag : ""; });
  implement(api.RunOptionsGetRunTag,
            [](const Options* options, const char** out) { *out = options->tag.c_str(); });
  implement(api.AddRunConfigEntry, [](Options* options, const char* key, const char* value) {
    options->entries[key] = value;
  });
  implement(api.GetRunConfigEntry, [](const Options* options, const char* key) {
    return entry_of(options->entries, key);
  });
}

}  // namespace

void add_options(OrtApi& api) {
  add_environments(api);
  add_key_value_pairs(api);
  add_session_options(api);
  add_run_options(api);
}

}  // namespace nnplay::ort

void OrtEnv::warn(const std::string& message) const {
  if (level > ORT_LOGGING_LEVEL_WARNING) return;
  if (log == nullptr) return fmt::print(stderr, "nnplay: {}\n", message);
  log(log_context, ORT_LOGGING_LEVEL_WARNING, "nnplay", id.c_str(), "", message.c_str());
}

nnplay::session::Settings OrtSessionOptions::settings_in(const OrtEnv& env) const {
  using namespace nnplay;
  session::Settings result = settings;
  if (!has_own_threads) result.threads = std::max(env.threading.threads, 0);
  ort::choose(entries, "optimize", kOptimizeChoices, result.conversion.optimize);
  ort::choose(entries, "precision", kPrecisionChoices, result.conversion.precision);
  ort::choose(entries, "weights", kWeightsChoices, result.conversion.weights);
  ort::choose(entries, "quantize", kQuantizationChoices, result.conversion.quantization);
  return result;
}

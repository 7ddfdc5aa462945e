// Opening a session, and asking about its model.
#include "ort_api/session.h"

#include <fmt/format.h>

#include <filesystem>

#include "ort_api/memory.h"
#include "ort_api/options.h"
#include "ort_api/type_info.h"

struct OrtModelMetadata : nnplay::session::Metadata {};

namespace nnplay::ort {
namespace {

using session::Description;

OrtSession* open_session(const OrtEnv* env, const OnnxSource& source,
                         const OrtSessionOptions* options) {
  if (env == nullptr) reject("the environment is null");
  auto opened = std::make_unique<OrtSession>(
      source, (options != nullptr ? *options : OrtSessionOptions{}).settings_in(*env));
  if (opened->model() && opened->model()->state_count() > 0) {
    throw Failure(ORT_NOT_IMPLEMENTED,
                  "the model keeps states, for which ONNX Runtime's API has no place; convert it "
                  "without --state, --stream and --decoder, or play it through nnplay.h");
  }
  if (const auto& warning = opened->warning()) env->warn(*warning);
  return opened.release();
}

OrtSession* open_file(const OrtEnv* env, const char* path, const OrtSessionOptions* options) {
  try {
    return open_session(env, path, options);
  } catch (const ConvertError& error) {
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) throw;
    throw Failure(ORT_NO_SUCHFILE, error.what());
  }
}

void add_opening(OrtApi& api) {
  using Options = const OrtSessionOptions*;
  implement(api.CreateSession, [](const OrtEnv* env, const char* path, Options options,
                                  OrtSession** out) { *out = open_file(env, path, options); });
  implement(api.CreateSessionWithPrepackedWeightsContainer,
            [](const OrtEnv* env, const char* path, Options options, auto* /*container*/,
               OrtSession** out) { *out = open_file(env, path, options); });
  static constexpr auto kFromArray = [](const OrtEnv* env, const void* data, size_t size,
                                        Options options, OrtSession** out) {
    *out = open_session(env, std::span(static_cast<const std::byte*>(data), size), options);
  };
  implement(api.CreateSessionFromArray, kFromArray);
  implement(
      api.CreateSessionFromArrayWithPrepackedWeightsContainer,
      [](const OrtEnv* env, const void* data, size_t size, Options options, auto* /*container*/,
         OrtSession** out) { kFromArray(env, data, size, options, out); });
  release_by_delete(api.ReleaseSession);
}

template <auto kPorts>
const session::Port& port_at(const OrtSession* session, size_t index) {
  const std::vector<session::Port>& ports = session->description().*kPorts;
  if (index >= ports.size()) reject(fmt::format("{} is past the {} ports", index, ports.size()));
  return ports[index];
}

template <auto kPorts>
void add_ports(auto& count, auto& name, auto& type) {
  implement(count, [](const OrtSession* session, size_t* out) {
    *out = (session->description().*kPorts).size();
  });
  implement(name, [](const OrtSession* session, size_t index, OrtAllocator* allocator, char** out) {
    *out = allocate_text(allocator, port_at<kPorts>(session, index).name);
  });
  implement(type, [](const OrtSession* session, size_t index, OrtTypeInfo** out) {
    *out = new OrtTypeInfo(type_info_of(port_at<kPorts>(session, index)));
  });
}

template <auto kText>
void add_text(auto& slot) {
  implement(slot, [](const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
    *out = allocate_text(allocator, metadata->*kText);
  });
}

void add_metadata(OrtApi& api) {
  using Metadata = OrtModelMetadata;
  implement(api.SessionGetModelMetadata, [](const OrtSession* session, Metadata** out) {
    *out = new Metadata{session->description().metadata};
  });
  release_by_delete(api.ReleaseModelMetadata);
  add_text<&Metadata::producer>(api.ModelMetadataGetProducerName);
  add_text<&Metadata::graph_name>(api.ModelMetadataGetGraphName);
  add_text<&Metadata::domain>(api.ModelMetadataGetDomain);
  add_text<&Metadata::description>(api.ModelMetadataGetDescription);
  add_text<&Metadata::graph_description>(api.ModelMetadataGetGraphDescription);
  implement(api.ModelMetadataGetVersion,
            [](const Metadata* metadata, int64_t* out) { *out = metadata->version; });
  implement(api.ModelMetadataLookupCustomMetadataMap,
            [](const Metadata* metadata, OrtAllocator* allocator, const char* key, char** out) {
              const auto found = metadata->custom.find(key);
              *out = found != metadata->custom.end() ? allocate_text(allocator, found->second)
                                                     : nullptr;
            });
  implement(api.ModelMetadataGetCustomMetadataMapKeys,
            [](const Metadata* metadata, OrtAllocator* allocator, char*** out, int64_t* count) {
              std::vector<char*> keys;
              for (const auto& entry : metadata->custom) {
                keys.push_back(allocate_text(allocator, entry.first));
              }
              *out = allocate_copy<char*>(allocator, keys);
              *count = std::ssize(keys);
            });
}

}  // namespace

void add_sessions(OrtApi& api) {
  add_opening(api);
  add_ports<&Description::inputs>(api.SessionGetInputCount, api.SessionGetInputName,
                                  api.SessionGetInputTypeInfo);
  add_ports<&Description::outputs>(api.SessionGetOutputCount, api.SessionGetOutputName,
                                   api.SessionGetOutputTypeInfo);
  add_ports<&Description::initializers>(api.SessionGetOverridableInitializerCount,
                                        api.SessionGetOverridableInitializerName,
                                        api.SessionGetOverridableInitializerTypeInfo);
  const auto all_on_the_cpu = [](const OrtSession*, const OrtMemoryInfo** out, size_t count) {
    std::fill_n(out, count, cpu_memory());
  };
  implement(api.SessionGetMemoryInfoForInputs, all_on_the_cpu);
  implement(api.SessionGetMemoryInfoForOutputs, all_on_the_cpu);
  add_metadata(api);

  // No profile is written, so it has neither a path nor a start.
  implement(api.SessionEndProfiling, [](OrtSession*, OrtAllocator* allocator, char** path) {
    *path = allocate_text(allocator, "");
  });
  implement(api.SessionGetProfilingStartTimeNs, [](const OrtSession*, uint64_t* out) { *out = 0; });
}

}  // namespace nnplay::ort

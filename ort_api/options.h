// Environments, and the options of sessions and runs.
#pragma once

#include <map>
#include <string>

#include "converter/session/session.h"
#include "ort_api/api.h"

namespace nnplay::ort {
using Entries = std::map<std::string, std::string, std::less<>>;
}

struct OrtThreadingOptions {
  int threads = 0;
};

struct OrtEnv {
  OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING;
  std::string id;
  OrtLoggingFunction log = nullptr;
  void* log_context = nullptr;
  /// For sessions that have no threads of their own.
  OrtThreadingOptions threading;

  void warn(const std::string& message) const;
};

struct OrtSessionOptions {
  nnplay::session::Settings settings;
  bool has_own_threads = true;
  nnplay::ort::Entries entries;

  /// With the conversion's options from the entries "nnplay.precision" and the like, or else from
  /// the variables NNPLAY_PRECISION and the like.
  nnplay::session::Settings settings_in(const OrtEnv& env) const;
};

struct OrtRunOptions {
  /// nnp_run_options.cancel.
  int32_t terminates = 0;
  int verbosity = 0;
  int severity = -1;
  std::string tag;
  nnplay::ort::Entries entries;
};

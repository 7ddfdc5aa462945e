// The files that a command writes: whole or not at all, and never over its own inputs.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "cli/console/command_line.h"
#include "cli/console/interrupts.h"

namespace nnplay::cli {

/// Creates a folder and its parents, where they are missing.
void make_folder(const std::string& path);

/// Throws if `path`, which `flag` has chosen, is a file that the command reads.
void check_not_an_input(const std::string& path, const Arguments& arguments, const char* flag);

/// Files that take their names only once all of them have been written.
class StagedFiles {
 public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  /// Removes what was not committed.
  ~StagedFiles();

  /// Writes the parts, one after another, to a temporary file beside `path`.
  void add(const std::string& path, std::initializer_list<std::string_view> parts);
  void commit();

 private:
  DeferredInterrupt deferred_;
  std::vector<std::string> paths_;
};

}  // namespace nnplay::cli

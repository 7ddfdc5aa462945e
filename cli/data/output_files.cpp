#include "cli/data/output_files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <stdexcept>

#include "cli/console/text.h"

namespace nnplay::cli {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail(const char* action, const std::string& path, int error = errno) {
  throw std::runtime_error(
      fmt::format("cannot {} {}: {}", action, quote(path), std::strerror(error)));
}

/// Whether an argument is this file, as FILE, NAME=FILE or NAME=@FILE.
bool names_file(const std::string& argument, const std::string& path) {
  for (size_t at = 0; at < argument.size(); ++at) {
    if (at > 0 && argument[at - 1] != '=' && argument[at - 1] != '@') continue;
    std::error_code missing;
    if (std::filesystem::equivalent(argument.substr(at), path, missing)) return true;
  }
  return false;
}

std::string temporary_path(const std::string& path) {
  return fmt::format("{}.{}.tmp", path, getpid());
}

}  // namespace

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail("create the folder", path, error.value());
}

void check_not_an_input(const std::string& path, const Arguments& arguments, const char* flag) {
  constexpr std::string_view kFileKeys[] = {"model",       "program",  "--input",  "--expect",
                                            "--const",     "--meta",   "--labels", "--plugin",
                                            "--functions", "--profile"};
  for (const std::string_view key : kFileKeys) {
    for (const std::string& argument : arguments.all(std::string(key))) {
      if (!names_file(argument, path)) continue;
      throw OptionError(fmt::format(
          "cannot write {}: it is itself an input of this command; change {}", quote(path), flag));
    }
  }
}

StagedFiles::~StagedFiles() {
  for (const std::string& path : paths_) std::remove(temporary_path(path).c_str());
}

void StagedFiles::add(const std::string& path, std::initializer_list<std::string_view> parts) {
  // Found now, and not when some of the files have their names already.
  if (std::filesystem::is_directory(path)) fail("write", path, EISDIR);
  if (std::filesystem::is_other(path)) {
    throw std::runtime_error(fmt::format("cannot write {}: it is not a regular file", quote(path)));
  }
  File file(std::fopen(temporary_path(path).c_str(), "wbx"));
  if (!file) fail("write", path);
  paths_.push_back(path);
  // A private file stays private. Some file systems have no modes, so a failure is no error.
  if (struct stat old{}; stat(path.c_str(), &old) == 0)
    fchmod(fileno(file.get()), old.st_mode & 0777);
  for (const std::string_view part : parts) {
    if (part.empty()) continue;
    if (std::fwrite(part.data(), 1, part.size(), file.get()) != part.size()) fail("write", path);
  }
  if (std::fclose(file.release()) != 0) fail("write", path);
}

void StagedFiles::commit() {
  if (DeferredInterrupt::is_pending()) throw std::runtime_error("interrupted");
  for (const std::string& path : paths_) {
    if (std::rename(temporary_path(path).c_str(), path.c_str()) != 0) fail("write", path);
  }
  paths_.clear();
}

}  // namespace nnplay::cli

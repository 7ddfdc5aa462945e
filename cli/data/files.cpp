// Reads whole files, and writes them whole or not at all.
#include "cli/data/files.h"

#include <fmt/core.h>
#include <strings.h>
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

std::string temporary_path(const std::string& path) {
  return fmt::format("{}.{}.tmp", path, getpid());
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("open", path);
  // Read in blocks, since a pipe has no size.
  std::string contents;
  char block[1 << 16];
  while (const size_t size = std::fread(block, 1, sizeof block, file.get())) {
    contents.append(block, size);
  }
  if (std::ferror(file.get())) fail("read", path);
  return contents;
}

bool has_extension(std::string_view path, std::string_view extension) {
  if (path.size() < extension.size()) return false;
  return strncasecmp(&path[path.size() - extension.size()], &extension[0], extension.size()) == 0;
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail("create the folder", path, error.value());
}

StagedFiles::~StagedFiles() {
  for (const std::string& path : paths_) std::remove(temporary_path(path).c_str());
}

void StagedFiles::add(const std::string& path, std::initializer_list<std::string_view> parts) {
  // Found now, and not when some of the files have their names already.
  if (std::filesystem::is_directory(path)) fail("write", path, EISDIR);
  File file(std::fopen(temporary_path(path).c_str(), "wbx"));
  if (!file) fail("write", path);
  paths_.push_back(path);
  for (const std::string_view part : parts) {
    if (part.empty()) continue;
    if (std::fwrite(part.data(), 1, part.size(), file.get()) != part.size()) fail("write", path);
  }
  if (std::fclose(file.release()) != 0) fail("write", path);
}

void StagedFiles::commit() {
  for (const std::string& path : paths_) {
    if (std::rename(temporary_path(path).c_str(), path.c_str()) != 0) fail("write", path);
  }
  paths_.clear();
}

}  // namespace nnplay::cli

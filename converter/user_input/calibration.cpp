#include "converter/user_input/calibration.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>

#include "converter/user_input/files.h"
#include "converter/user_input/text.h"
#include "nnplay/nnplay.hpp"

namespace nnplay {
namespace {

namespace fs = std::filesystem;

/// A folder of something else should not bury the error that follows.
constexpr size_t kMostNotices = 5;

/// Puts "frame9" before "frame10": each run of digits is preceded by its length.
std::string sorting_key(const std::string& name) {
  std::string key;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find_first_not_of("0123456789", at), name.size());
    if (end == at) {
      key += name[at++];
      continue;
    }
    const size_t first = std::min(name.find_first_not_of('0', at), end - 1);
    key += fmt::format("{:03}{}", end - first, name.substr(first, end - first));
    at = end;
  }
  return key + '\0' + name;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error) {
    throw std::runtime_error(fmt::format("--calibration: cannot read the folder {}: {}",
                                         quote(folder.string()), error.message()));
  }
  std::ranges::sort(entries, {}, [](const fs::path& path) { return sorting_key(path.filename()); });
  return entries;
}

/// Such as the "._photo.jpg" that macOS leaves beside a picture.
bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

bool is_file_of(const fs::path& path, std::initializer_list<const char*> extensions) {
  const auto has = [&](const char* extension) { return has_extension(path.string(), extension); };
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable) && !is_hidden(path) &&
         std::ranges::any_of(extensions, has);
}

bool is_tensor_file(const fs::path& path) { return is_file_of(path, {".npy", ".pb"}); }
bool is_picture(const fs::path& path) { return is_file_of(path, {".png", ".jpg", ".jpeg"}); }

/// For an input that takes no pictures, one that lies among tensors is a stray. Where there are
/// only pictures, reading the first tells the user of --image.
bool is_sample_file(const fs::path& path, const nnp_port& port, std::span<const fs::path> folder) {
  if (!is_picture(path)) return is_tensor_file(path);
  return port.pixels != NNP_PIXELS_NONE || std::ranges::none_of(folder, is_tensor_file);
}

/// An input's name as a file can have it.
std::string file_stem(std::string name) {
  std::ranges::replace(name, '/', '_');
  return name;
}

class Folder {
 public:
  Folder(const std::string& path, Notify notify)
      : path_(path), notify_(std::move(notify)), entries_(entries_of(path)) {}

  std::optional<Sample> read(const Model& model, size_t index) {
    if (samples_.empty()) find_samples(model);
    if (index >= samples_.size()) return std::nullopt;
    const auto& [name, files] = samples_[index];
    Sample sample{name, {}};
    for (size_t i = 0; i < files.size(); ++i) {
      // Samples are read many times, and are alike, so once is enough to say how one was fitted.
      sample.inputs.push_back(read_input(model.input(i), files[i], has_read_ ? nullptr : notify_));
    }
    has_read_ = true;
    return sample;
  }

 private:
  struct SampleFiles {
    std::string name;
    /// For each input.
    std::vector<std::string> files;
  };

  void find_samples(const Model& model) {
    std::vector<std::string> wanted(model.input_count());
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = file_stem(model.input(i).name);
    for (const fs::path& entry : entries_) {
      if (wanted.size() == 1 && is_sample_file(entry, model.input(0), entries_)) {
        samples_.push_back({entry, {entry}});
      } else if (std::error_code unreadable;
                 fs::is_directory(entry, unreadable) && !is_hidden(entry)) {
        add_folder(entry, model, wanted);
      } else {
        strays_.push_back(entry);
      }
    }
    for (size_t i = 0; i < std::min(strays_.size(), kMostNotices); ++i) {
      notify_(fmt::format("--calibration: skipped {}, which is no sample", quote(strays_[i])));
    }
    if (strays_.size() > kMostNotices) {
      notify_(fmt::format("--calibration: skipped {} more", strays_.size() - kMostNotices));
    }
    if (!samples_.empty()) return;
    for (std::string& stem : wanted) stem = quote(stem.append(".npy"));
    throw std::runtime_error(fmt::format(
        "--calibration: there are no samples in {}; give it {} for each", quote(path_),
        wanted.size() == 1 ? "a .npy file or a picture" : "a folder with " + join(wanted, ", ")));
  }

  void add_folder(const fs::path& folder, const Model& model,
                  const std::vector<std::string>& stems) {
    std::vector<std::string> files(stems.size());
    std::vector<std::string> others;
    const std::vector<fs::path> entries = entries_of(folder);
    for (const fs::path& entry : entries) {
      const size_t input = std::ranges::find(stems, entry.stem().string()) - stems.begin();
      if (input < files.size() && files[input].empty() &&
          is_sample_file(entry, model.input(input), entries)) {
        files[input] = entry;
      } else {
        others.push_back(entry);
      }
    }
    if (std::ranges::all_of(files, &std::string::empty)) {
      strays_.push_back(folder);
      return;
    }
    if (const auto missing = std::ranges::find(files, ""); missing != files.end()) {
      const fs::path file = folder / (stems[missing - files.begin()] + ".npy");
      throw std::runtime_error(
          fmt::format("--calibration: {} is missing; a sample has a file for each input",
                      quote(file.string())));
    }
    strays_.insert(strays_.end(), others.begin(), others.end());
    samples_.push_back({folder, files});
  }

  std::string path_;
  Notify notify_;
  std::vector<fs::path> entries_;
  std::vector<SampleFiles> samples_;
  std::vector<std::string> strays_;
  bool has_read_ = false;
};

}  // namespace

Samples samples_in_folder(const std::string& folder, Notify notify) {
  const auto shared = std::make_shared<Folder>(folder, std::move(notify));
  return [shared](const Model& model, size_t index) { return shared->read(model, index); };
}

}  // namespace nnplay

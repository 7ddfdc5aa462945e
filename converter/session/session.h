// ONNX Runtime's session, on our converter and players. Python's InferenceSession and the C API of
// libnnplay_onnxruntime are thin doors to it.
//
// As a rule the model is converted once, as it opens. It is converted again, and that *variant* is
// kept, for a run that wants only some outputs or feeds an initializer. A model that cannot be
// compiled until its inputs are seen has only variants.
#pragma once

#include <list>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "converter/session/kept_source.h"
#include "converter/session/variant.h"

namespace nnplay::session {

using Progress = decltype(ConvertOptions::progress);

struct Settings {
  ConvertOptions conversion;
  /// Fixes the inputs' axes of these names. A name that the model lacks is ignored.
  std::map<std::string, int64_t> free_dimensions;
  /// These replace the model's own.
  std::map<std::string, Array> initializers;
  /// See optimized_file.h.
  std::string optimized_path;
  /// 0 is all the CPUs that the process may use.
  uint32_t threads = 0;
  std::optional<uint64_t> seed;
};

/// Any number of threads may run it at once. It throws Error and ConvertError.
class Session {
 public:
  /// From an ONNX model or a .nnp file, which is borrowed for the call.
  Session(const OnnxSource& source, Settings settings);
  Session(std::shared_ptr<const Model> model, Settings settings);

  const Description& description() const { return description_; }
  /// Null for a model that has only variants.
  std::shared_ptr<const Model> model() const { return whole_ ? whole_->model() : nullptr; }
  /// Absent unless it can be converted again.
  const std::optional<KeptSource>& source() const { return source_; }
  /// Of the conversion as it opened.
  const ConvertSummary& summary() const { return summary_; }
  const std::optional<std::string>& warning() const { return warning_; }

  /// The error lists the names that there are.
  size_t feed_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

 private:
  friend class Run;
  using Numbers = std::unordered_map<std::string_view, size_t>;
  struct Entry {
    Assumptions assumptions;
    std::shared_ptr<Variant> variant;
  };

  void open_onnx(const OnnxSource& source);
  void open_compiled(std::shared_ptr<const Model> model);
  void finish_opening();
  OnnxSource with_inputs_for(const OnnxSource& source, const Assumptions& assumptions) const;

  /// Null for `whole_`.
  std::shared_ptr<Variant> variant_for(Feeds feeds, std::span<const size_t> outputs,
                                       const Progress& progress);
  Entry convert_for(Assumptions assumptions, Feeds feeds, const Progress& progress) const;
  std::shared_ptr<Variant> convert_part(const Assumptions& assumptions,
                                        const Progress& progress) const;
  /// Returns whether there was anything more to fix.
  bool fix_inputs(const InputNeeds& needs, Feeds feeds, Assumptions& assumptions) const;
  ConvertOptions options_for(const Assumptions& assumptions) const;
  void remember(Entry entry);
  std::unique_ptr<Seat> seat_for(Variant& variant);

  Settings settings_;
  Description description_;
  Numbers feed_numbers_;
  Numbers output_numbers_;
  ConvertSummary summary_;
  std::optional<std::string> warning_;
  std::optional<KeptSource> source_;
  /// Of the ONNX model, with all its outputs.
  size_t node_count_ = 0;
  std::shared_ptr<Variant> whole_;
  /// The one used last comes first. Under lock_process.
  std::list<Entry> variants_;
  /// With a stream each, the players draw different numbers from one seed.
  std::atomic<uint32_t> seed_streams_ = 0;
};

/// Has a player to itself, and the feeds as that takes them. They must outlive it.
class Run {
 public:
  /// `outputs` are numbers of the description's. If this has to convert, it tells `progress`.
  Run(Session& session, Feeds feeds, std::span<const size_t> outputs,
      const Progress& progress = nullptr);
  Run(const Run&) = delete;
  ~Run() { variant_.give_back(std::move(seat_)); }

  Seat& seat() const { return *seat_; }
  const Model& model() const { return *variant_.model(); }
  /// The player's number for one of those outputs.
  size_t output(size_t index) const { return variant_.output(index); }

 private:
  /// Another thread may push the variant out of the session meanwhile.
  std::shared_ptr<Variant> held_;
  Variant& variant_;
  std::unique_ptr<Seat> seat_;
};

}  // namespace nnplay::session

// Walks the finished FlatBuffer by reflection, so that no use of an addition can be overlooked.
#include "converter/backend/emit/oldest_player.h"

#include <flatbuffers/minireflect.h>

#include <algorithm>
#include <vector>

#include "converter/base/progress.h"
#include "schema/releases.h"

namespace nnplay::converter {
namespace {

using flatbuffers::TypeTable;

class ReleaseFinder final : public flatbuffers::IterationVisitor {
 public:
  Release release = kFirstRelease;

  void StartSequence() override {
    open_.push_back(next_->st == flatbuffers::ST_UNION ? union_member_ : next_);
  }
  void EndSequence() override { open_.pop_back(); }

  void Field(size_t /*index*/, size_t /*set_index*/, flatbuffers::ElementaryType /*type*/,
             bool /*is_vector*/, const TypeTable* type, const char* name,
             const uint8_t* value) override {
    next_ = type;
    if (value != nullptr) note(open_.back(), name);
  }
  void Element(size_t /*index*/, flatbuffers::ElementaryType /*type*/, const TypeTable* type,
               const uint8_t* /*value*/) override {
    next_ = type;
  }

  void UType(uint8_t kind, const char* name) override {
    ProgressInForce::heartbeat();
    note(next_, name);
    union_member_ = next_->type_refs[next_->type_codes[kind].sequence_ref]();
  }
  /// Every enumeration of the schema is a byte.
  void UChar(uint8_t /*value*/, const char* name) override {
    if (name != nullptr) note(next_, name);
  }

 private:
  void note(const TypeTable* type, const char* member) {
    for (const Addition& addition : kAdditions) {
      if (addition.type() == type && addition.member == member) {
        release = std::max(release, addition.release);
      }
    }
  }

  /// The tables and structs that the walk is inside, and the type of the value that comes next.
  std::vector<const TypeTable*> open_;
  const TypeTable* next_ = schema::ProgramTypeTable();
  const TypeTable* union_member_ = nullptr;
};

}  // namespace

Release oldest_player(std::span<const std::byte> program) {
  ReleaseFinder finder;
  flatbuffers::IterateFlatBuffer(reinterpret_cast<const uint8_t*>(program.data()),
                                 schema::ProgramTypeTable(), &finder);
  return finder.release;
}

}  // namespace nnplay::converter

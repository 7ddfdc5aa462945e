// Storage: where everything lies, in the constant arrays or in the context.
//
// C lets memory be accessed only as its own type or as bytes, and optimisers rely on that. So the
// arena is an array for each type, and buffers of bytes share the largest of them. The planned
// buffers are packed into those arrays at the most that their sizes can be, along with each step's
// scratch. Until that is done, an address is a *mark* in the text.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "converter/backend/plan/plan.h"
#include "converter/codegen/constants.h"
#include "converter/ir/program/program.h"

namespace nnplay::converter::codegen {

/// A field of the context.
struct Member {
  ElementType type;
  std::string name;
  int64_t count;
  std::string comment;
};

class Storage {
 public:
  Storage(const Program& program, std::string prefix);

  /// Each of these gives the mark of a pointer to `type`. Sizes are in bytes.
  std::string weights(int buffer, ElementType type);
  std::string table(ElementType type, std::vector<std::byte> bytes);
  std::string buffer(int buffer, ElementType type, int64_t size);
  /// For the step of this number, counted through all segments.
  std::string scratch(int step, ElementType type, int64_t size);

  /// Returns "context->name".
  std::string add_member(Member member);

  /// Places all that has been asked for.
  void plan();
  std::string resolve(std::string_view text) const;

  const std::vector<ConstantArray>& constants() const { return constants_; }
  /// The widest type first, so that there is no padding between them.
  const std::vector<Member>& members() const { return members_; }
  int64_t constant_bytes() const;
  int64_t context_bytes() const;

 private:
  struct Block {
    ElementType type;
    int64_t size;
    Lifetime lifetime;
    /// Once planned: the type of its array, and its position there in bytes.
    ElementType home = ElementType::None;
    int64_t offset = 0;
  };

  size_t add_constant(ElementType type, std::vector<std::byte> bytes);
  /// Packs these blocks, and returns the bytes that they take.
  int64_t pack(const std::vector<Block*>& blocks, ElementType home);
  std::string address_of_block(size_t index, ElementType type) const;

  const Program& program_;
  std::string prefix_;
  std::vector<Lifetime> lifetimes_;
  std::vector<ConstantArray> constants_;
  std::vector<Block> blocks_;
  /// By buffer, its place among the constants or the blocks.
  std::map<int, size_t> places_;
  std::vector<size_t> tables_;
  std::vector<Member> members_;
};

/// What a buffer of weights holds.
std::vector<std::byte> bytes_of(const Buffer& weights);

}  // namespace nnplay::converter::codegen

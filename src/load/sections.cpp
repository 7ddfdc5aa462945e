#include "src/load/sections.h"

#include <algorithm>

#include "src/base/message.h"

namespace nnplay::player {
namespace {

constexpr Release kThisRelease = {NNP_VERSION_MAJOR, NNP_VERSION_MINOR, NNP_VERSION_PATCH};

/// ONNX has no magic number, but a model begins with protobuf field 1, its small IR version, and
/// goes on with a later field that is a number or has a length.
bool looks_like_onnx(std::string_view start) {
  if (start.size() < 3 || start[0] != '\x08' || start[1] < 1 || start[1] > 63) return false;
  const int wire_type = start[2] & 7;
  return wire_type == 0 || wire_type == 2;
}

void check_magic(std::string_view start, std::string_view name) {
  const std::string_view magic(kFileMagic.data(), kFileMagic.size());
  if (start.empty()) fail(NNP_INVALID_MODEL, "{} is empty", {name});
  if (magic.starts_with(start.substr(0, magic.size()))) return;

  const char* problem = "is not a .nnp file; make one from an ONNX model with `nnplay convert`";
  if (start.starts_with("version https://git-lfs")) {
    problem = "is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`";
  } else if (looks_like_onnx(start)) {
    problem =
        "looks like an ONNX model, not a .nnp file; convert it first with "
        "`nnplay convert MODEL.onnx -o MODEL.nnp`";
  } else if (start.starts_with(magic.substr(0, 4))) {
    problem = "was damaged by a transfer that treated it as text; copy it again as binary";
  }
  fail(NNP_INVALID_MODEL, "{} {}", {name, problem});
}

void check_size(uint64_t actual, uint64_t expected, std::string_view name) {
  if (actual >= expected) return;
  fail(NNP_INVALID_MODEL,
       "{} is cut off: expected at least {} bytes, got {}; copy or convert it again",
       {name, expected, actual});
}

void check_intact(bool intact, const char* part, std::string_view name) {
  if (intact) return;
  fail(NNP_INVALID_MODEL,
       "{} is damaged: the checksum of its {} is wrong; copy or convert it again", {name, part});
}

std::string remedy_for(const FileHeader& header) {
  const Release& needed = header.oldest_player;
  const std::string player = needed > kThisRelease ? formatted("nnplay {}.{}.{} or later",
                                                               {needed[0], needed[1], needed[2]})
                                                   : "a newer nnplay";
  return formatted("use {}, or convert the model again with this one", {player});
}

uint64_t end_of(const Section& section) {
  uint64_t end = 0;
  require(!__builtin_add_overflow(section.offset, section.size, &end), "sizes must fit in 64 bits");
  require(section.offset % kAlignment == 0 && section.size % kAlignment == 0,
          "sections must be aligned and padded to 64 bytes");
  return end;
}

}  // namespace

FileHeader read_header(std::span<const std::byte> start, uint64_t file_size,
                       std::string_view name) {
  check_magic({reinterpret_cast<const char*>(start.data()), start.size()}, name);
  check_size(file_size, sizeof(FileHeader), name);
  FileHeader header;
  std::memcpy(&header, start.data(), sizeof header);

  // The format comes first, since another may have another checksum.
  if (header.format_version > kFormatVersion) {
    fail(NNP_UNSUPPORTED, "{} has format {}, but nnplay {} reads only up to format {}; {}",
         {name, header.format_version, nnp_version(), kFormatVersion, remedy_for(header)});
  }
  check_intact(header.header_checksum == checksum_of(header), "header", name);
  if (header.oldest_player > kThisRelease) {
    fail(NNP_UNSUPPORTED, "{} uses features that nnplay {} does not have; {}",
         {name, nnp_version(), remedy_for(header)});
  }
  require(header.format_version > 0, "formats are numbered from 1");
  check_size(file_size, std::max(end_of(header.program), end_of(header.weights)), name);
  return header;
}

Sections find_sections(std::span<const std::byte> file, const FileHeader& header,
                       std::string_view name) {
  const Sections sections = {header.format_version,
                             file.subspan(header.program.offset, header.program.size),
                             file.subspan(header.weights.offset, header.weights.size)};
  check_intact(Checksum::of(sections.program) == header.program.checksum, "program", name);
  return sections;
}

void check_weights(uint64_t checksum, const FileHeader& header, std::string_view name) {
  check_intact(checksum == header.weights.checksum, "weights", name);
}

const schema::Program& well_formed_program(std::span<const std::byte> bytes) {
  require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "a program must be under 2 GiB");
  // The default of a million tables would refuse a large model. Each takes at least four bytes.
  constexpr flatbuffers::uoffset_t kMaxDepth = 64;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                                 kMaxDepth, bytes.size() / 4);
  require(schema::VerifyProgramBuffer(verifier), "it must be a well-formed FlatBuffer");
  return *schema::GetProgram(bytes.data());
}

}  // namespace nnplay::player

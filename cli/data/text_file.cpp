#include "cli/data/text_file.h"

#include <iconv.h>

#include <cstdint>
#include <stdexcept>

#include "cli/console/text.h"
#include "converter/user_input/files.h"

namespace nnplay::cli {
namespace {

std::optional<std::string> to_utf8(std::string file) {
  using namespace std::string_view_literals;
  // iconv takes the byte order from the mark, but must be told which encoding the mark declares.
  const char* encoding = "UTF-8";
  if (file.starts_with("\xff\xfe") || file.starts_with("\xfe\xff")) encoding = "UTF-16";
  if (file.starts_with("\xff\xfe\0\0"sv) || file.starts_with("\0\0\xfe\xff"sv)) encoding = "UTF-32";
  iconv_t decoder = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(decoder) == -1) return std::nullopt;

  // Two bytes of UTF-16 are at most three of UTF-8.
  std::string text(2 * file.size(), '\0');
  char* from = file.data();
  char* to = text.data();
  size_t unread = file.size();
  size_t room = text.size();
  iconv(decoder, &from, &unread, &to, &room);
  iconv_close(decoder);
  text.resize(text.size() - room);
  return unread == 0 ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace

std::optional<std::string> decode_text(std::string_view file) {
  const std::optional<std::string> decoded = to_utf8(std::string(file));
  if (!decoded || decoded->find('\0') != std::string::npos) return std::nullopt;
  std::string_view rest = *decoded;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());

  // In a file that has "\n", a "\r" by itself is a character, as it may be in a vocabulary.
  const bool has_newlines = rest.find('\n') != std::string_view::npos;
  std::string text;
  for (const char c : rest) {
    while (c == '\n' && text.ends_with('\r')) text.pop_back();
    text += c == '\r' && !has_newlines ? '\n' : c;
  }
  while (text.ends_with("\n\n")) text.pop_back();
  return text;
}

std::string read_text(const std::string& path) {
  std::optional<std::string> text = decode_text(read_file(path));
  if (!text) throw std::runtime_error(quote(path) + " is not Unicode text; save it as UTF-8");
  return std::move(*text);
}

}  // namespace nnplay::cli

// Cuts the portable kernels' source into definitions, and copies those that a network reaches.
//
// This needs no parser. The source is formatted, every name at file scope begins with nnp_ or NNP_,
// and C declares before it uses: so a name belongs to the first definition that mentions it.
#include "converter/codegen/library.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <stdexcept>
#include <vector>

namespace nnplay::converter::codegen {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kStemSize = std::string_view("nnp").size();

bool is_in_name(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

/// The kernels' names in `code`, as parts of it.
std::vector<std::string_view> names_in(std::string_view code) {
  std::vector<std::string_view> names;
  for (size_t begin = 0, end = 0; begin < code.size(); begin = end + 1) {
    for (end = begin; end < code.size() && is_in_name(code[end]);) ++end;
    const std::string_view word = code.substr(begin, end - begin);
    if (word.starts_with("nnp_") || word.starts_with("NNP_")) names.push_back(word);
  }
  return names;
}

std::string with_comments_erased(std::string code) {
  for (size_t begin = code.find("/*"); begin != kNowhere; begin = code.find("/*", begin)) {
    code.erase(begin, code.find("*/", begin) + 2 - begin);
  }
  return code;
}

/// The members of nnp_function, such as NNP_Add, are made by a macro and so stand for that type.
std::string key_of(std::string_view name) {
  const bool is_member = name.starts_with("NNP_") && name.back() >= 'a' && name.back() <= 'z';
  return std::string(is_member ? "nnp_function" : name);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

bool is_whole(const std::string& item) {
  if (item.starts_with("/*")) return item.ends_with("*/\n");
  if (item.starts_with("#if") && !item.starts_with("#ifndef")) return item.ends_with("#endif\n");
  if (item.starts_with('#')) return !item.ends_with("\\\n");
  return item == "\n" || (std::ranges::count(item, '{') == std::ranges::count(item, '}') &&
                          (item.ends_with(";\n") || item.ends_with("}\n")));
}

/// An empty line, a comment, a directive, a conditional block, a declaration or a definition.
std::string take_item(std::string_view& text) {
  std::string item(take_line(text));
  while (!text.empty() && !is_whole(item)) item += take_line(text);
  return item;
}

struct Definition {
  std::string text;
  std::vector<size_t> needs;
};

class Catalogue {
 public:
  Catalogue() {
    while (!unread_.empty()) read(unread_.begin()->first);
  }

  const Definition& operator[](size_t index) const { return definitions_[index]; }

  bool has(std::string_view name) const { return owners_.contains(key_of(name)); }

  size_t find(std::string_view name) const {
    const auto found = owners_.find(key_of(name));
    if (found == owners_.end()) throw std::logic_error("no kernel defines " + std::string(name));
    return found->second;
  }

 private:
  void read(std::string_view path) {
    const auto file = unread_.extract(path);
    if (!file) return;
    constexpr std::string_view kInclude = "#include \"";
    std::string comment;
    for (std::string_view text = file.mapped(); !text.empty();) {
      const std::string item = take_item(text);
      if (item.starts_with("/* NOLINT") || item.starts_with("/* clang-format")) continue;
      if (item.starts_with(kInclude)) {
        read(item.substr(kInclude.size(), item.rfind('"') - kInclude.size()));
      } else if (item.starts_with('#') || item.starts_with("static") ||
                 item.starts_with("typedef") || item.starts_with("enum")) {
        define(comment, item);
      } else if (item.ends_with("}\n")) {
        define(comment, "static " + item);
      }
      comment = item.starts_with("/*") ? item : "";
    }
  }

  void define(const std::string& comment, const std::string& item) {
    Definition definition{comment + item, {}};
    const std::string code = with_comments_erased(item);
    for (const std::string_view name : names_in(code)) {
      definition.needs.push_back(owners_.emplace(key_of(name), definitions_.size()).first->second);
    }
    definitions_.push_back(std::move(definition));
  }

  std::map<std::string_view, std::string_view> unread_ = {
#include "converter/codegen/portable_kernels.inc"
  };
  std::vector<Definition> definitions_;
  std::map<std::string, size_t> owners_;
};

const Catalogue& catalogue() {
  static const Catalogue kCatalogue;
  return kCatalogue;
}

}  // namespace

std::string Library::use(std::string_view code) {
  for (const std::string_view name : names_in(code)) add(catalogue().find(name));
  return renamed(code);
}

bool Library::defines(std::string_view name) { return catalogue().has(name); }

void Library::add(size_t definition) {
  if (!used_.insert(definition).second) return;
  for (const size_t need : catalogue()[definition].needs) add(need);
}

std::string Library::text() const {
  std::string text;
  for (const size_t definition : used_) text += renamed(catalogue()[definition].text) + "\n";
  return text;
}

std::string Library::renamed(std::string_view code) const {
  std::string capitals = prefix_;
  for (char& c : capitals) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  std::string result;
  size_t rest = 0;
  for (const std::string_view name : names_in(code)) {
    const size_t start = &name.front() - &code.front();
    result.append(code.substr(rest, start - rest));
    result.append(name.starts_with('N') ? capitals : prefix_);
    rest = start + kStemSize;
  }
  return result.append(code.substr(rest));
}

}  // namespace nnplay::converter::codegen

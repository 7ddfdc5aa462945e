// Decodes a PNG with libpng. Samples are taken as stored, without gamma correction, as the
// libraries that networks are trained with take them.
#include <png.h>

#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

#include "converter/user_input/picture.h"

namespace nnplay {
namespace {

/// libpng reports errors by longjmp, which runs no destructor. So all that has one lives here.
struct PngDecoder {
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  std::string_view rest;
  png_structp png = nullptr;
  png_infop info = nullptr;
  char message[200] = "out of memory";
  Picture picture;
};

void on_error(png_structp png, png_const_charp message) {
  auto& decoder = *static_cast<PngDecoder*>(png_get_error_ptr(png));
  std::snprintf(decoder.message, sizeof decoder.message, "%s", message);
  png_longjmp(png, 1);
}

// Warnings concern colour profiles and the like, which are not used.
void on_warning(png_structp, png_const_charp) {}

void on_read(png_structp png, png_bytep data, size_t size) {
  std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest;
  if (size > rest.size()) png_error(png, "the file is cut off");
  std::memcpy(data, rest.data(), size);
  rest.remove_prefix(size);
}

bool decode(PngDecoder& decoder) {
  decoder.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoder, on_error, on_warning);
  decoder.info = png_create_info_struct(decoder.png);
  if (!decoder.info) return false;
  png_structp png = decoder.png;
  if (setjmp(png_jmpbuf(png))) return false;

  png_set_read_fn(png, &decoder, on_read);
  png_read_info(png, decoder.info);
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 0xff, PNG_FILLER_AFTER);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);

  Picture& picture = decoder.picture;
  picture =
      Picture(png_get_image_width(png, decoder.info), png_get_image_height(png, decoder.info));
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < picture.height; ++y) png_read_row(png, picture.pixel(0, y), nullptr);
  }
  png_read_end(png, decoder.info);
  return true;
}

}  // namespace

bool is_png(std::string_view file) { return file.starts_with("\x89PNG"); }

Picture decode_png(std::string_view file) {
  PngDecoder decoder{.rest = file};
  if (!decode(decoder)) {
    throw std::runtime_error(std::string("cannot decode the PNG: ") + decoder.message);
  }
  std::string exif;
  png_uint_32 size = 0;
  png_bytep data = nullptr;
  if (png_get_eXIf_1(decoder.png, decoder.info, &size, &data)) {
    exif.append(kExifPrefix).append(reinterpret_cast<const char*>(data), size);
  }
  return turn_upright(std::move(decoder.picture), exif);
}

}  // namespace nnplay

// Decodes a JPEG with libjpeg-turbo.
#include <csetjmp>
#include <cstdio>
#include <stdexcept>
#include <string>

// libjpeg's headers need <cstdio> before them.
#include <jpeglib.h>

// The numbers of its messages.
#include <jerror.h>

#include "converter/user_input/picture.h"

namespace nnplay {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

/// libjpeg reports errors by longjmp, which runs no destructor. So all that has one lives here.
struct JpegDecoder {
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg); }

  jpeg_decompress_struct jpeg{};
  jpeg_error_mgr errors{};
  std::jmp_buf failure{};
  char message[JMSG_LENGTH_MAX] = "";
  Picture picture;
};

void on_error(j_common_ptr jpeg) {
  auto& decoder = *static_cast<JpegDecoder*>(jpeg->client_data);
  jpeg->err->format_message(jpeg, decoder.message);
  std::longjmp(decoder.failure, 1);
}

/// After these warnings libjpeg would make up the pixels that are missing.
void on_message(j_common_ptr jpeg, int /*level*/) {
  const int code = jpeg->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    on_error(jpeg);
  }
}

/// JPEGs store each ink inverted, as Adobe's do: 255 is none.
void cmyk_to_rgba(Picture& picture) {
  for (size_t i = 0; i < picture.rgba.size(); i += Picture::kChannels) {
    uint8_t* pixel = &picture.rgba[i];
    for (int c = 0; c < 3; ++c) pixel[c] = (pixel[c] * pixel[3] + 127) / 255;
    pixel[3] = 255;
  }
}

bool decode(std::string_view file, JpegDecoder& decoder) {
  jpeg_decompress_struct& jpeg = decoder.jpeg;
  jpeg.client_data = &decoder;
  jpeg.err = jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = on_error;
  decoder.errors.emit_message = on_message;
  if (setjmp(decoder.failure)) return false;

  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_save_markers(&jpeg, kExifMarker, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space != JCS_CMYK) jpeg.out_color_space = JCS_EXT_RGBA;
  decoder.picture = Picture(jpeg.image_width, jpeg.image_height);
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = decoder.picture.pixel(0, jpeg.output_scanline);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  return true;
}

/// Other data, such as XMP, shares the marker.
std::string_view find_exif(const jpeg_decompress_struct& jpeg) {
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifPrefix)) return data;
  }
  return {};
}

}  // namespace

bool is_jpeg(std::string_view file) { return file.starts_with("\xff\xd8\xff"); }

Picture decode_jpeg(std::string_view file) {
  JpegDecoder decoder;
  if (!decode(file, decoder)) {
    throw std::runtime_error(std::string("cannot decode the JPEG: ") + decoder.message);
  }
  if (decoder.jpeg.out_color_space == JCS_CMYK) cmyk_to_rgba(decoder.picture);
  return turn_upright(std::move(decoder.picture), find_exif(decoder.jpeg));
}

}  // namespace nnplay

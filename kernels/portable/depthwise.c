/* Depthwise convolution in plain C. */
#include "kernels/depthwise.h"

#include "kernels/portable/epilogue.h"
#include "schema/panels.h"

/* Computes the channels of one panel for one pixel. */
static void nnp_convolve_panel(const nnp_depthwise* job, const float* const* lines,
                               const nnp_epilogue* epilogue, int64_t pixel, int64_t channel) {
  const float* panel = job->weights + channel * job->window_lines * job->taps;
  const int64_t width = nnp_panel_width(job->channels, channel);
  const int64_t count = job->channels - channel < width ? job->channels - channel : width;
  float sums[NNP_PANEL_WIDTH] = {0};
  for (int64_t line = 0; line < job->window_lines; ++line) {
    if (!lines[line]) continue;
    for (int64_t tap = 0; tap < job->taps; ++tap) {
      const int64_t at = job->first + pixel * job->stride + tap * job->dilation;
      if (at < 0 || at >= job->x_width) continue;
      const float* x = lines[line] + at * job->x_stride + channel;
      const float* weights = panel + (line * job->taps + tap) * width;
      for (int64_t j = 0; j < count; ++j) sums[j] += x[j] * weights[j];
    }
  }
  nnp_finish_sums(epilogue, pixel, channel, sums, count);
}

static void nnp_convolve_depthwise(const nnp_depthwise* job) {
  for (int64_t row = 0; row < job->rows; ++row) {
    const nnp_epilogue epilogue = nnp_depthwise_row(job, row);
    for (int64_t pixel = 0; pixel < job->pixels; ++pixel) {
      for (int64_t channel = 0; channel < job->channels; channel += NNP_PANEL_WIDTH) {
        nnp_convolve_panel(job, job->lines + row * job->window_lines, &epilogue, pixel, channel);
      }
    }
  }
}

extern const nnp_depthwise_kernels nnp_portable_depthwise;
const nnp_depthwise_kernels nnp_portable_depthwise = {nnp_convolve_depthwise};

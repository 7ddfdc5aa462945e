/* Tells what a picture shows, with the demo's network as generated C. */
#include <net.h>
#include <stdio.h>

enum { kSide = 28 };

static const char* const kLabels[NET_OUT_PROBABILITIES_SIZE] = {
    "T-shirt", "trouser", "pullover", "dress", "coat",
    "sandal",  "shirt",   "sneaker",  "bag",   "ankle boot"};

/* Stands in for a camera: it draws two legs that join at the top. */
static void take_picture(uint8_t* pixels) {
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      const int between_legs = y > 7 && (x == 13 || x == 14);
      *pixels++ = x >= 9 && x < 19 && !between_legs ? 200 : 0;
    }
  }
}

int main(void) {
  static net_context context;
  static uint8_t pixels[NET_IN_IMAGE_SIZE];
  float probabilities[NET_OUT_PROBABILITIES_SIZE];

  net_init(&context);
  take_picture(pixels);
  if (net_run(&context, pixels, probabilities) != NET_OK) return 1;

  int best = 0;
  for (int i = 1; i < NET_OUT_PROBABILITIES_SIZE; ++i) {
    if (probabilities[i] > probabilities[best]) best = i;
  }
  printf("%s, %d%%\n", kLabels[best], (int)(100 * probabilities[best]));
  return 0;
}

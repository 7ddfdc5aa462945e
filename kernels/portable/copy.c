/* Strided copies in plain C. Elements move by memcpy of a constant size, which is one instruction
 * and may touch any type. */
#include "kernels/copy.h"

#include <string.h>

enum {
  /* The side of a tile: the cache lines that one strided pass opens are still in L1 for the next.
   */
  NNP_COPY_TILE = 32,
  /* Up to this many bytes, a call to memmove costs more than the moving. */
  NNP_COPY_SHORT_ROW = 64
};

/* Rows of at least `piece` bytes, in pieces of which the last overlaps its neighbour. */
static inline void copy_rows_in_pieces(const nnp_copy_block* block, const char* x, char* y,
                                       int64_t piece) {
  const int64_t last = block->columns * block->size - piece;
  const int64_t x_stride = block->x_row_stride * block->size;
  const int64_t y_stride = block->y_row_stride * block->size;
  const int64_t rows = block->rows;
  for (int64_t row = 0; row < rows; ++row) {
    const char* from = x + row * x_stride;
    char* to = y + row * y_stride;
    for (int64_t at = 0; at < last; at += piece) memmove(to + at, from + at, piece);
    memmove(to + last, from + last, piece);
  }
}

static void copy_rows(const nnp_copy_block* block, const char* x, char* y) {
  const int64_t bytes = block->columns * block->size;
  if (bytes > NNP_COPY_SHORT_ROW) {
    copy_rows_in_pieces(block, x, y, bytes);
  } else if (bytes >= 16) {
    copy_rows_in_pieces(block, x, y, 16);
  } else if (bytes >= 8) {
    copy_rows_in_pieces(block, x, y, 8);
  } else if (bytes >= 4) {
    copy_rows_in_pieces(block, x, y, 4);
  } else if (bytes >= 1) {
    copy_rows_in_pieces(block, x, y, 1);
  }
}

static inline void fill_rows(nnp_copy_block block, const char* x, char* y, int64_t size) {
  for (int64_t row = 0; row < block.rows; ++row) {
    char value[8];
    char* to = y + row * block.y_row_stride * size;
    memcpy(value, x + row * block.x_row_stride * size, size);
    for (int64_t column = 0; column < block.columns; ++column) {
      memcpy(to + column * size, value, size);
    }
  }
}

/* Goes down the rows in strips of columns. */
static inline void copy_strips(nnp_copy_block block, const char* x, char* y, int64_t size) {
  const int64_t strip = block.rows == 1 ? block.columns : (int64_t)NNP_COPY_TILE;
  for (int64_t first = 0; first < block.columns; first += strip) {
    const int64_t end = first + strip < block.columns ? first + strip : block.columns;
    for (int64_t row = 0; row < block.rows; ++row) {
      const char* from = x + row * block.x_row_stride * size;
      char* to = y + row * block.y_row_stride * size;
      for (int64_t column = first; column < end; ++column) {
        memmove(to + column * block.y_column_stride * size,
                from + column * block.x_column_stride * size, size);
      }
    }
  }
}

static inline void copy_elements(nnp_copy_block block, const char* x, char* y, int64_t size) {
  if (block.columns < 8 && block.rows > block.columns) {
    /* So few columns make a poor inner loop. */
    const nnp_copy_block turned = {size,
                                   block.columns,
                                   block.rows,
                                   block.x_column_stride,
                                   block.x_row_stride,
                                   block.y_column_stride,
                                   block.y_row_stride};
    block = turned;
  }
  if (block.x_column_stride == 0 && block.y_column_stride == 1 && block.columns > 0) {
    fill_rows(block, x, y, size);
  } else {
    copy_strips(block, x, y, size);
  }
}

static void copy_block(const nnp_copy_block* block, const void* x, void* y) {
  const char* from = (const char*)x;
  char* to = (char*)y;
  if (block->x_column_stride == 1 && block->y_column_stride == 1) {
    copy_rows(block, from, to);
    return;
  }
  switch (block->size) {
    case 1: copy_elements(*block, from, to, 1); break;
    case 2: copy_elements(*block, from, to, 2); break;
    case 4: copy_elements(*block, from, to, 4); break;
    default: copy_elements(*block, from, to, 8); break;
  }
}

const nnp_copy_kernels nnp_portable_copy = {copy_block};

/* The parts of a kernel set that a player for certain files (NNPLAY_ONLY_FOR) may leave out.
 *
 * A table has null in place of such a kernel, so the linker drops its code. The player never calls
 * one, since it refuses a file whose steps might: src/load/needs.cpp says which parts each needs.
 */
#ifndef NNPLAY_KERNELS_PARTS_H
#define NNPLAY_KERNELS_PARTS_H

#define NNP_PART_PRODUCT 0x1 /* with packed weights */
#define NNP_PART_PLAIN_PRODUCT 0x2
#define NNP_PART_NARROW 0x4 /* weights other than float32, for rows of floats */
#define NNP_PART_WINOGRAD 0x8
#define NNP_PART_DEPTHWISE 0x10
#define NNP_PART_INTEGER 0x20
#define NNP_PART_MAP 0x40
#define NNP_PART_REDUCE 0x80
#define NNP_PART_POOL 0x100
#define NNP_PART_SEQUENCE 0x200
#define NNP_PART_SIGNAL 0x400
#define NNP_PART_ONEDNN 0x800 /* the player's side of the plug-in */
#define NNP_PART_NORM 0x1000  /* and softmax */
#define NNP_PART_TYPED_REDUCE 0x2000
#define NNP_PART_SMALL_TRANSPOSE 0x4000

#ifdef NNP_BUILT_PARTS
#define NNP_HAS_PART(part) ((NNP_BUILT_PARTS & NNP_PART_##part) != 0)
#define NNP_IF_BUILT(part, kernel) (NNP_HAS_PART(part) ? (kernel) : 0)
#else
#define NNP_HAS_PART(part) (NNP_PART_##part != 0)
#define NNP_IF_BUILT(part, kernel) (kernel)
#endif

/* For a portable kernel that no vector set borrows, which goes if NNPLAY_KERNELS lacks portable. */
#ifdef NNP_WITHOUT_PORTABLE
#define NNP_IF_PORTABLE(part, kernel) (0 ? (kernel) : 0)
#else
#define NNP_IF_PORTABLE(part, kernel) NNP_IF_BUILT(part, kernel)
#endif

#endif

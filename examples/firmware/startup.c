/* Start-up for a Cortex-M4: the vector table, and what must happen before the C library starts. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* From mps2-an386.ld. */
extern char stack_top[], data_image[], data_start[], data_end[];

/* Newlib's entry point, which clears .bss, connects stdio to the debugger and calls main. */
void library_start(void) __asm__("_start");
void reset(void);

void reset(void) {
  /* The FPU is off until coprocessors 10 and 11 are given full access. */
  volatile uint32_t* const access_control = (volatile uint32_t*)0xE000ED88;
  *access_control |= UINT32_C(0xF) << 20;
  __asm__ volatile("dsb\n\tisb" ::: "memory");
  memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
  library_start();
}

static void fault(void) { abort(); }

/* After the reset come NMI, HardFault, MemManage, BusFault and UsageFault. */
__attribute__((used, section(".vectors"))) static const struct {
  char* stack;
  void (*handlers[6])(void);
} vectors = {stack_top, {reset, fault, fault, fault, fault, fault}};

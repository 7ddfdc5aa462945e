/* Memory at the addresses of an MPS2 board with a Cortex-M4, cut down to the size of an ordinary
 * microcontroller's. The link fails if the program does not fit. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 128K
}

ENTRY(reset)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text*)
    KEEP(*(.init))
    KEEP(*(.fini))
    *(.rodata*)
  } > FLASH

  .ARM.exidx : { *(.ARM.exidx*) } > FLASH

  .init_array : {
    __init_array_start = .;
    KEEP(*(.init_array*))
    __init_array_end = .;
  } > FLASH

  .data : {
    data_start = .;
    *(.data*)
    data_end = .;
  } > RAM AT > FLASH
  data_image = LOADADDR(.data);

  /* Newlib wants these names. Its heap, which only printf uses, begins at `end`. */
  .bss : {
    __bss_start__ = .;
    *(.bss*)
    *(COMMON)
    . = ALIGN(8);
    __bss_end__ = .;
    end = .;
    __end__ = .;
  } > RAM

  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}

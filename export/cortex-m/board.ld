/* Arm's MPS2 board, as QEMU emulates it. For a chip, change these two regions. */
MEMORY
{
    FLASH (rx) : ORIGIN = DEFINED(flash_origin) ? flash_origin : 0x00000000, LENGTH = 4M
    RAM (rw) : ORIGIN = DEFINED(ram_origin) ? ram_origin : 0x20000000, LENGTH = 4M
}

ENTRY(handle_reset)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : ALIGN(4) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss : { *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM

    data_image = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
    ASSERT(stack_top - bss_end >= 1K, "the model leaves less than 1 kB of RAM for the stack")
}

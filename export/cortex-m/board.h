/* Board support: console output, host files, timing and stack usage. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

/* Print `text` on the debugger's or emulator's console, through semihosting. */
void board_print(const char *text);

/* Write `count` bytes to the file `name` on the debugger's or emulator's host. */
void board_write_file(const char *name, const void *bytes, uint32_t count);

/* Return the SysTick count since reset: processor cycles on a chip, and virtual time in an emulator. */
uint64_t board_get_ticks(void);

/* Return the peak stack usage since reset, in bytes. */
uint32_t board_get_peak_stack_bytes(void);

#endif

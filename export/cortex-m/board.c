/* Start-up, SysTick and semihosting for any Cortex-M. */
#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK_CONTROL REGISTER(0xe000e010)
#define SYSTICK_RELOAD REGISTER(0xe000e014)
#define SYSTICK_VALUE REGISTER(0xe000e018)
#define COPROCESSOR_ACCESS REGISTER(0xe000ed88)

#define SYSTICK_PERIOD (1u << 24)
#define STACK_FILL_PATTERN 0xa5c3e187u

enum { SYS_OPEN = 0x01, SYS_CLOSE = 0x02, SYS_WRITE0 = 0x04, SYS_WRITE = 0x05, SYS_EXIT = 0x18 };
enum { WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026, RUN_TIME_ERROR = 0x20023 };

/* From board.ld. */
extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];

int main(void);

static volatile uint32_t wrap_count;

static uint32_t call_semihosting(uint32_t operation, const void *argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

void board_print(const char *text)
{
    call_semihosting(SYS_WRITE0, text);
}

void board_write_file(const char *name, const void *bytes, uint32_t count)
{
    uint32_t length = 0;
    while (name[length])
        length++;
    const uint32_t open_arguments[] = {(uint32_t)name, WRITE_BINARY, length};
    const uint32_t write_arguments[] = {call_semihosting(SYS_OPEN, open_arguments), (uint32_t)bytes, count};
    call_semihosting(SYS_WRITE, write_arguments);
    call_semihosting(SYS_CLOSE, write_arguments);
}

uint64_t board_get_ticks(void)
{
    uint32_t initial_wrap_count, value;
    do {
        initial_wrap_count = wrap_count;
        value = SYSTICK_VALUE;
    } while (initial_wrap_count != wrap_count || value == 0); /* At zero, the interrupt may still be pending. */
    return (uint64_t)initial_wrap_count * SYSTICK_PERIOD + (SYSTICK_PERIOD - value);
}

uint32_t board_get_peak_stack_bytes(void)
{
    const uint32_t *word = bss_end;
    while (*word == STACK_FILL_PATTERN)
        word++;
    return (uint32_t)stack_top - (uint32_t)word;
}

static void handle_systick(void)
{
    wrap_count++;
}

static void handle_fault(void)
{
    board_print("The processor faulted.\n");
    call_semihosting(SYS_EXIT, (const void *)RUN_TIME_ERROR);
}

void handle_reset(void)
{
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= 0xfu << 20;
    __asm__ volatile("dsb\n\tisb");
#endif
    volatile uint32_t *word = data_start, *stack;
    for (const uint32_t *image = data_image; word < data_end; word++)
        *word = *image++;
    for (; word < bss_end; word++)
        *word = 0;
    __asm__("mov %0, sp" : "=r"(stack));
    for (; word < stack; word++)
        *word = STACK_FILL_PATTERN;

    SYSTICK_RELOAD = SYSTICK_PERIOD - 1;
    SYSTICK_VALUE = 0;
    SYSTICK_CONTROL = 7; /* Enabled, with its interrupt, on the processor clock. */
    call_semihosting(SYS_EXIT, (const void *)(main() == 0 ? APPLICATION_EXIT : RUN_TIME_ERROR));
}

static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors __attribute__((section(".vectors"), used)) = {
    stack_top,
    {handle_reset, handle_fault, handle_fault, handle_fault, handle_fault, handle_fault,
     [14] = handle_systick},
};

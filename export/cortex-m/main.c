/* Run the self-test of the exported model and print its cost. Your application starts here. */
#include "board.h"
#include "model.h"

static model_state state;

static void print_value(const char *name, uint32_t value)
{
    char text[12], *digit = text + sizeof text;
    *--digit = '\0';
    *--digit = '\n';
    do
        *--digit = (char)('0' + value % 10);
    while (value /= 10);
    board_print(name);
    board_print(digit);
}

int main(void)
{
    const uint64_t start = board_get_ticks();
    const int mismatch_count = model_self_test(&state);
    const uint32_t ticks = (uint32_t)(board_get_ticks() - start);

    board_print(mismatch_count ? "self-test: FAILED\n" : "self-test: passed\n");
    print_value("SysTick ticks: ", ticks);
    print_value("state bytes: ", sizeof state);
    print_value("stack bytes: ", board_get_peak_stack_bytes());
    return mismatch_count;
}

/* Run the batch that the emulator loaded at BATCH_ADDRESS, and write its results and costs.
 * Both addresses are outside the RAM whose usage is measured. */
#include "board.h"
#include "run.h"

int main(void)
{
    const uint64_t start = board_get_ticks();
    const int32_t count = run_batch((const BatchHeader *)BATCH_ADDRESS, (int64_t *)RESULTS_ADDRESS);
    const uint64_t costs[] = {board_get_ticks() - start, board_get_peak_stack_bytes()};
    if (count < 0)
        return 1;
    board_write_file("results", (const void *)RESULTS_ADDRESS, (uint32_t)count * sizeof(int64_t));
    board_write_file("costs", costs, sizeof costs);
    return 0;
}

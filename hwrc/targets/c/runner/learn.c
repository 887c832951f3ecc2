/* A run_batch for an export with --adapt. The header is followed by the number of samples to learn,
 * int64 targets[batch_size][OUTPUT_SIZE] and the raw data. The results are each sample's last
 * adapted result before it was learned, and then the learned state as 32-bit words.
 * The command line defines LEARN(target), and FIRST_EXAMPLE_STEP for a model with many examples. */
#include "run.h"

static API(state) state;
static API(example) example;
static API(learned) learned;
static API(adapted_output) result[MACRO(ADAPTED_SIZE)];

int32_t run_batch(const BatchHeader *batch, int64_t *results)
{
    const int32_t *learn_count = (const int32_t *)(batch + 1);
    const int64_t *target = (const int64_t *)(learn_count + 1);
    const void *data = target + batch->batch_size * MACRO(OUTPUT_SIZE);
    int32_t count = 0;
    if (!API(restore_learned)(&learned)) /* Zeroed memory is no valid state. */
        return -1;
    for (int32_t n = 0; n < batch->batch_size; n++, target += MACRO(OUTPUT_SIZE)) {
#ifdef HAS_SERIES_INPUT
        API(init)(&state);
        for (int32_t t = 1; t <= batch->step_count; t++) {
            API(input) sample[MACRO(INPUT_SIZE)];
            const float *values = (const float *)data + (n * batch->step_count + t - 1) * MACRO(INPUT_SIZE);
            const int has_result = API(quantize)(values, sample) >= 0 && API(step)(&state, sample) > 0;
#ifdef FIRST_EXAMPLE_STEP
            if (!has_result || t < FIRST_EXAMPLE_STEP)
                continue;
#else
            (void)has_result;
            if (t < batch->step_count)
                continue;
#endif
            API(get_example)(&state, &example);
#else
        {
            API(get_example)(&state, (const uint8_t *)data + n * MACRO(INPUT_SIZE), &example);
#endif
            API(predict_adapted)(&learned, &example, result);
            if (n < *learn_count)
                LEARN(target);
        }
        for (int i = 0; i < MACRO(ADAPTED_SIZE); i++)
            results[count++] = result[i];
    }
    API(update_checksum)(&learned);
    for (const uint8_t *byte = (const uint8_t *)&learned; byte < (const uint8_t *)(&learned + 1); byte += 4)
        results[count++] = byte[0] | byte[1] << 8 | byte[2] << 16 | (int64_t)byte[3] << 24;
    return API(restore_learned)(&learned) ? -1 : count;
}

/* The command line includes the model's header, and defines its prefixes as API(name) and
 * MACRO(NAME), and optionally HAS_SERIES_INPUT and HAS_SERIES_RESULT. With BLOCK_STEPS, a series
 * is already quantized, and is passed in blocks of that length. */
#include "run.h"

static API(state) state;
static API(output) result[MACRO(OUTPUT_SIZE)];

static int32_t append_result(const BatchHeader *batch, int64_t *results, int32_t count)
{
    if (count < 0 || count + MACRO(OUTPUT_SIZE) > batch->result_capacity)
        return -1;
    for (int i = 0; i < MACRO(OUTPUT_SIZE); i++)
        results[count++] = result[i];
    return count;
}

int32_t run_batch(const BatchHeader *batch, int64_t *results)
{
    int32_t count = 0;
#if defined(BLOCK_STEPS)
    const API(input) *samples = (const API(input) *)(batch + 1);
    for (int32_t n = 0; n < batch->batch_size; n++) {
        API(init)(&state);
        for (int32_t t = batch->step_count; t > 0; t -= BLOCK_STEPS) {
            const int32_t step_count = t < BLOCK_STEPS ? t : BLOCK_STEPS;
            if (API(step_block)(&state, samples, step_count) < 0)
                return -1;
            samples += step_count * MACRO(INPUT_SIZE);
        }
        API(predict)(&state, result);
        count = append_result(batch, results, count);
    }
#elif defined(HAS_SERIES_INPUT)
    const float *values = (const float *)(batch + 1);
    for (int32_t n = 0; n < batch->batch_size; n++) {
        API(init)(&state);
        for (int32_t t = batch->step_count; t > 0; t--, values += MACRO(INPUT_SIZE)) {
            API(input) sample[MACRO(INPUT_SIZE)];
            const int status = API(quantize)(values, sample) < 0 ? -1 : API(step)(&state, sample);
            if (status < 0)
                return -1;
#ifdef HAS_SERIES_RESULT
            if (status) {
                API(predict)(&state, result);
                count = append_result(batch, results, count);
            }
#endif
        }
#ifndef HAS_SERIES_RESULT
        API(predict)(&state, result);
        count = append_result(batch, results, count);
#endif
    }
#else
    const uint8_t *pixels = (const uint8_t *)(batch + 1);
    for (int32_t n = 0; n < batch->batch_size; n++, pixels += MACRO(INPUT_SIZE)) {
        API(predict)(&state, pixels, result);
        count = append_result(batch, results, count);
    }
#endif
    return count;
}

/* A `run_batch` that writes the named outputs, each for the complete batch before the next.
 * The command line defines the macros of run.c, and FOR_EACH_OUTPUT(X) as a list of
 * X(name, type, size, period, reader). An output that is not a series has a period of 0. */
#include "run.h"

static API(state) state;
static API(output) result[MACRO(OUTPUT_SIZE)];

#define READ_SCALAR(getter, values) *values = getter(&state)
#define READ_ARRAY(getter, values) getter(&state, values)
#define READ_RESULT(getter, values) API(predict)(&state, values)
#define READ_EVENT(getter, values) *values = API(detect)(&state)

#define DECLARE_CURSOR(name, type, size, period, reader) \
    int64_t *name##_cursor = end; \
    end += (int64_t)batch->batch_size * size * (period ? batch->step_count / (period + !period) : 1);

/* `step` counts the samples so far, and is 0 after `predict`. */
#define APPEND_OUTPUT(name, type, size, period, reader) \
    if (period ? step && step % (period + !period) == 0 : !step) { \
        static type values[size]; \
        reader(API(get_##name), values); \
        for (int i = 0; i < size; i++) \
            *name##_cursor++ = values[i]; \
    }

int32_t run_batch(const BatchHeader *batch, int64_t *results)
{
    int64_t *end = results;
    FOR_EACH_OUTPUT(DECLARE_CURSOR)
#ifdef HAS_SERIES_INPUT
    const float *input = (const float *)(batch + 1);
#else
    const uint8_t *input = (const uint8_t *)(batch + 1);
#endif
    for (int32_t n = 0; n < batch->batch_size; n++) {
#ifdef HAS_SERIES_INPUT
        API(init)(&state);
        for (int32_t step = 1; step <= batch->step_count; step++, input += MACRO(INPUT_SIZE)) {
            API(input) sample[MACRO(INPUT_SIZE)];
            if (API(quantize)(input, sample) < 0 || API(step)(&state, sample) < 0)
                return -1;
            FOR_EACH_OUTPUT(APPEND_OUTPUT)
        }
        API(predict)(&state, result);
#else
        API(predict)(&state, input, result);
        input += MACRO(INPUT_SIZE);
#endif
        const int32_t step = 0;
        FOR_EACH_OUTPUT(APPEND_OUTPUT)
    }
    return (int32_t)(end - results);
}

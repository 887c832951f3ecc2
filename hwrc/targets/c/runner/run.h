/* A uniform interface to any exported model, for verification and timing. */
#include <stdint.h>

/* The header of a batch. The raw data follows it in memory: uint8 pixels, or float32 series. */
typedef struct {
    int32_t batch_size, step_count;
    int32_t result_capacity; /* The length of the results array. */
} BatchHeader;

/* Return the number of integers written, or -1 if the model rejected the input or overran the capacity. */
int32_t run_batch(const BatchHeader *batch, int64_t *results);

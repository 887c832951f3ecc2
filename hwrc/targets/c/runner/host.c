/* Run the batch in the file "batch", and write its integers to the file "results". */
#include <stdio.h>
#include <stdlib.h>

#include "run.h"

int main(void)
{
    FILE *input = fopen("batch", "rb"), *output = fopen("results", "wb");
    if (!input || !output || fseek(input, 0, SEEK_END))
        return 1;
    const size_t size = (size_t)ftell(input);
    BatchHeader *batch = malloc(size);
    rewind(input);
    if (!batch || fread(batch, 1, size, input) != size)
        return 1;
    int64_t *results = malloc(((size_t)batch->result_capacity + 1) * sizeof *results);
    const int32_t count = results ? run_batch(batch, results) : -1;
    if (count > 0)
        fwrite(results, sizeof *results, (size_t)count, output);
    free(results);
    free(batch);
    return fclose(input) || fclose(output) || count < 0;
}

/* Restore each learned state on standard input, and print the status and the resulting checksum. */
#include <stdio.h>
#include "model.h"

int main(void)
{
    static model_learned learned;
    while (fread(&learned, sizeof learned, 1, stdin)) {
        const int status = model_restore_learned(&learned);
        printf("%d %lu\n", status, (unsigned long)learned.checksum);
    }
    return 0;
}

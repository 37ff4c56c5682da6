/* Prints the bytes that a caller holds, and how deep the steps write into a painted stack. */
#include <math.h>
#include <stdio.h>

#include "xilrl_block.h"
#include "xilrl_vectors.h"

#define PAINT 0xA5C3F00Du
#define PAINTED_WORDS 4096

static float state[XILRL_STATE_SIZE], broken[XILRL_MEASURED_COUNT] = {NAN}, action[XILRL_ACTION_COUNT];

int main(void)
{
    volatile uint32_t *top;
    int depth = PAINTED_WORDS;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int i = 1; i <= PAINTED_WORDS; i++) top[-i] = PAINT;
    for (int row = 0; row < VECTOR_COUNT; row++) xilrl_step(state, MEASURED[row], action);
    xilrl_step(state, broken, action);
    while (top[-depth] == PAINT) depth--;
    printf("%d %d\n", (int)(sizeof state + sizeof broken + sizeof action), 4 * depth);
    return 0;
}

/* Checks that the block, as this compiler builds it, decides as the policy does in Python.
 *
 *     cc -O2 xilrl_block.c xilrl_selftest.c -lm -o selftest && ./selftest
 *
 * On a target without stdio, define XILRL_NO_MAIN and call xilrl_selftest().
 */
#include <math.h>

#include "xilrl_block.h"
#include "xilrl_vectors.h"

/* Returns the number of checks that failed. */
int xilrl_selftest(void);

#if XILRL_TRAINABLE

static xilrl_block block;

static void begin(void)
{
    xilrl_block_init(&block);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) block.present[i] = PRESENT[i];
    block.max_steps = VECTOR_COUNT + 1;
    block.episode_request = 1u;
}

static uint32_t step(const float *measured, float *action)
{
    static const float REWARDS[XILRL_REWARD_COUNT + 1] = {0.0f};
    block.rows_fetched = block.rows;
    return xilrl_block_step(&block, measured, REWARDS, action);
}

#else

static float state[XILRL_STATE_SIZE];

static void begin(void) { xilrl_take_over(state, PRESENT); }

static uint32_t step(const float *measured, float *action) { return xilrl_step(state, measured, action); }

#endif

static int differs(const float *action, const float *expected)
{
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        if (!(fabsf(action[i] - expected[i]) <= TOLERANCE[i])) return 1;
    }
    return 0;
}

int xilrl_selftest(void)
{
    float action[XILRL_ACTION_COUNT], broken[XILRL_MEASURED_COUNT];
    int failures = 0;
    begin();
    for (int row = 0; row < VECTOR_COUNT; row++) {
        failures += step(MEASURED[row], action) != 0u || differs(action, EXPECTED[row]);
    }

    for (int i = 0; i < XILRL_MEASURED_COUNT; i++) broken[i] = i == 0 ? NAN : MEASURED[0][i];
    failures += !(step(broken, action) & XILRL_BAD_INPUT) || differs(action, FALLBACK);

#if XILRL_TRAINABLE
    begin();
    block.calibration[XILRL_CALIBRATION_WORDS / 2] ^= 1u;
    block.load_request = 1u;
    failures += step(MEASURED[0], action) != XILRL_IDLE || block.load_result != XILRL_BAD_CHECKSUM;
#endif
    return failures;
}

#ifndef XILRL_NO_MAIN
#include <stdio.h>

int main(void)
{
    const int failures = xilrl_selftest();
    if (failures) {
        printf("policy %s: %d checks FAILED\n", XILRL_POLICY_HASH, failures);
    } else {
        printf("policy %s: passed\n", XILRL_POLICY_HASH);
    }
    return failures != 0;
}
#endif

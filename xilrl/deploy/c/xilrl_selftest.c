/* Checks that the block, as this compiler builds it, decides as the policy does in Python.
 *
 *     cc -O2 xilrl_block.c xilrl_selftest.c -lm -o selftest && ./selftest
 *
 * Each scene begins with a take-over. After each step, Python's actions replace the block's last ones. So a policy
 * that sees its last action amplifies no rounding from step to step, and a near tie spoils no later step.
 *
 * On a target without stdio, define XILRL_NO_MAIN and call xilrl_selftest().
 */
#include <math.h>

#include "xilrl_block.h"
#include "xilrl_vectors.h"

/* Returns the number of checks that failed. */
int xilrl_selftest(void);

static const float NONE[XILRL_ACTION_COUNT] = {0.0f};

#if XILRL_TRAINABLE

/* C99's way of asserting at compile time. */
typedef char a_bank_is_only_words[(sizeof(xilrl_bank) == 4 * XILRL_CALIBRATION_WORDS) ? 1 : -1];

static xilrl_block block;
static float *const state = block.internal.state;

static void begin(const float *present)
{
    xilrl_block_init(&block);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        block.present[i] = present[i];
    }
    block.max_steps = (uint32_t)SCENE_STEPS + 1u;
    block.episode_request = 1u;
}

static uint32_t step(const float *measured, float *action)
{
    static const float REWARDS[XILRL_REWARD_COUNT + 1] = {0.0f};
    uint32_t flags;
    block.rows_fetched = block.rows;
    flags = xilrl_block_step(&block, measured, REWARDS, action);
    return ((flags == 0u) && (block.outside != 0u)) ? XILRL_OUTSIDE : flags;
}

#else

static float state[XILRL_STATE_SIZE];

static void begin(const float *present) { xilrl_take_over(state, present); }

static uint32_t step(const float *measured, float *action) { return xilrl_step(state, measured, action); }

#endif

static int differs(const float *found, const float *expected, const float *tolerance, int count)
{
    int any = 0;
    for (int i = 0; i < count; i++) {
        if (!(fabsf(found[i] - expected[i]) <= tolerance[i])) {
            any = 1;
        }
    }
    return any;
}

static int check_scene(int scene)
{
    float *const last = &state[XILRL_STATE_ACTIONS];
    float action[XILRL_ACTION_COUNT];
    int failures = 0;
    begin(PRESENT[scene]);
    for (int row = scene * SCENE_STEPS; row < ((scene + 1) * SCENE_STEPS); row++) {
        if ((step(MEASURED[row], action) & XILRL_FELL_BACK) != 0u) {
            failures++;
        }
        failures += differs(action, EXPECTED[row], TOLERANCE[row], XILRL_ACTION_COUNT);
        failures += differs(last, action, NONE, XILRL_ACTION_COUNT);
        for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
            last[i] = EXPECTED[row][i];
        }
    }
    return failures +
           differs(&state[XILRL_STATE_OBSERVATIONS], MEMORY[scene], MEMORY_TOLERANCE[scene], XILRL_OBSERVATION_COUNT);
}

/* Each input in turn on the edges of the region and just beyond, with all others within it. */
static int check_edges(void)
{
    float measured[XILRL_MEASURED_COUNT];
    float action[XILRL_ACTION_COUNT];
    int failures = 0;
    for (int input = 0; input < XILRL_MEASURED_COUNT; input++) {
        for (int edge = 0; edge < EDGE_COUNT; edge++) {
            for (int i = 0; i < XILRL_MEASURED_COUNT; i++) {
                measured[i] = EDGES[i][(i == input) ? edge : 0];
            }
            begin(PRESENT[0]);
            if ((step(measured, action) & ~XILRL_IDLE) != EDGE_FLAGS[input][edge]) {
                failures++;
            }
        }
    }
    return failures;
}

#if XILRL_KEEPS_REMAINDERS
/* A compiler that reorders sums, or hides extra digits in registers, would let filters and integrals stall. */
static int loses_remainders(void)
{
    volatile float terms[2] = {1.0f, 1e-9f};
    const float one = terms[0];
    const float tiny = terms[1];
    const float rounded = one + tiny;
    return ((tiny - (rounded - one)) < 0.5e-9f) ? 1 : 0;
}
#endif

int xilrl_selftest(void)
{
    float action[XILRL_ACTION_COUNT];
    float broken[XILRL_MEASURED_COUNT];
    int failures = check_edges();
    for (int scene = 0; scene < SCENE_COUNT; scene++) {
        failures += check_scene(scene);
    }
#if XILRL_KEEPS_REMAINDERS
    failures += loses_remainders();
#endif

    for (int i = 0; i < XILRL_MEASURED_COUNT; i++) {
        broken[i] = (i == 0) ? NAN : MEASURED[0][i];
    }
    if ((step(broken, action) & XILRL_BAD_INPUT) == 0u) {
        failures++;
    }
    failures += differs(action, FALLBACK, NONE, XILRL_ACTION_COUNT);

#if XILRL_TRAINABLE
    begin(PRESENT[0]);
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

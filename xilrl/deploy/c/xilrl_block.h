/* The xilrl RL block: physical signals in, physical actions out. C99, single precision and no heap. */

/* Before the guard, so that it can refuse a second export with the same names. */
#include "xilrl_policy.h"

#ifndef XILRL_BLOCK_H
#define XILRL_BLOCK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A step returns 0, or the sum of these flags. A value of size 1e30 or more counts as not finite. */
#define XILRL_BAD_INPUT 1u  /* An input is implausible, or not finite. */
#define XILRL_BAD_RESULT 2u /* The network, a bound or the state is not finite. */
#define XILRL_IDLE 4u       /* The trainable block is running no episode. */
#define XILRL_OUTSIDE 8u    /* The frozen controller has acted on an input outside the region of its training. */

/* The flags that come with the fallback actions. */
#define XILRL_FELL_BACK (XILRL_BAD_INPUT | XILRL_BAD_RESULT | XILRL_IDLE)

/* For each input, what training covered with a margin, and the wider range beyond which it is a bad input. */
typedef struct {
    float low[XILRL_MEASURED_COUNT];
    float high[XILRL_MEASURED_COUNT];
    float plausible_low[XILRL_MEASURED_COUNT];
    float plausible_high[XILRL_MEASURED_COUNT];
} xilrl_region;

typedef struct {
    uint32_t relu; /* The hidden layers use ReLU, not tanh. */
#if XILRL_TRAINABLE
    uint32_t learned_std; /* PPO: sample before the tanh. Otherwise add noise_std after it. */
    float noise_std;
#endif
    float centre[XILRL_OBSERVATION_COUNT];
    float scale[XILRL_OBSERVATION_COUNT];
    float weights[XILRL_WEIGHT_COUNT]; /* Per layer: the biases, then each input's weights to all outputs. */
} xilrl_parameters;

#if !XILRL_TRAINABLE

/* Prepare for a first step. This clears the memory, and takes where the actuators stand as the last actions. */
void xilrl_take_over(float state[XILRL_STATE_SIZE], const float present[XILRL_ACTION_COUNT]);

/* The same for actuators that stand at their fallback. A state of all zeros, such as a static array, says so too. */
void xilrl_reset(float state[XILRL_STATE_SIZE]);

/* Call this every XILRL_SAMPLE_TIME_S. With any flag, hand back to the series controller.
 * With one of XILRL_FELL_BACK the step gives the fallback actions, also for corrected ones, and acts as xilrl_reset. */
uint32_t xilrl_step(float state[XILRL_STATE_SIZE], const float measured[XILRL_MEASURED_COUNT],
                    float action[XILRL_ACTION_COUNT]);

/* The variables of xilrl_block.a2l. Without them there is no global state. */
#if XILRL_A2L

typedef struct {
    xilrl_region region;
    float low[XILRL_ACTION_COUNT]; /* These three limit what the policy asks for. Its own limits come after. */
    float high[XILRL_ACTION_COUNT];
    float largest_change[XILRL_ACTION_COUNT];
    float authority[XILRL_ACTION_COUNT]; /* The share of a correction that is added, from 0 to 1. */
} xilrl_tunables;

typedef struct {
    float measured[XILRL_MEASURED_COUNT];
    float action[XILRL_ACTION_COUNT];
    uint32_t flags;
} xilrl_readings;

/* Define this to put the calibration into your ECU's calibration segment. */
#ifndef XILRL_CALIBRATION_STORAGE
#define XILRL_CALIBRATION_STORAGE volatile
#endif

extern XILRL_CALIBRATION_STORAGE xilrl_tunables xilrl_calibration;
extern volatile xilrl_readings xilrl_monitor; /* Of the last step. */

#endif

#else

/* load_result */
#define XILRL_ACCEPTED 0u
#define XILRL_BAD_CHECKSUM 1u
#define XILRL_BAD_LAYOUT 2u

/* phase */
#define XILRL_NONE 0u
#define XILRL_RUNNING 1u
#define XILRL_FINISHED 2u
#define XILRL_STOPPED 3u
#define XILRL_FAULT 4u
#define XILRL_BUFFER_FULL 5u
#define XILRL_REFUSED 6u
#define XILRL_OUT_OF_LIMITS 7u

#define XILRL_CALIBRATION_WORDS (7 + (2 * XILRL_OBSERVATION_COUNT) + XILRL_WEIGHT_COUNT)
#define XILRL_ROW_SIZE (XILRL_MEASURED_COUNT + XILRL_REWARD_COUNT + (5 * XILRL_ACTION_COUNT) + XILRL_OUTPUT_COUNT)

typedef union {
    uint32_t words[XILRL_CALIBRATION_WORDS];
    struct {
        uint32_t layout;
        uint32_t policy_hash[2];
        xilrl_parameters parameters;
        uint32_t checksum; /* CRC-32 as in zlib, of the words before it, each with its low byte first. */
    } content;
} xilrl_bank;

/* What the rig tolerates of one action, in that action's unit. A discrete action's limits are rounded inwards. */
typedef struct {
    float low;
    float high;
    float largest_change;
    float explore;
} xilrl_guard;

/* All that the block remembers. xilrl_block.a2l describes the members that a host may touch. */
typedef struct {
    volatile uint32_t layout;
    volatile uint32_t capacity;

    /* The host writes these, and a request after the values that belong to it. */
    volatile uint32_t load_request;    /* Differs from load_done: take the calibration. */
    volatile uint32_t episode_request; /* Differs from episode: start. 0: stop. */
    volatile uint32_t seed;
    volatile uint32_t explore;
    volatile uint32_t max_steps;
    volatile uint32_t rows_fetched;

    /* An episode takes these as they are at its start. The limits come last, whatever the policy asks. */
    volatile float present[XILRL_ACTION_COUNT]; /* Where the actuators stand. The target's code knows that best. */
    volatile float low[XILRL_ACTION_COUNT];
    volatile float high[XILRL_ACTION_COUNT];
    volatile float largest_change[XILRL_ACTION_COUNT]; /* In one step. */
    volatile float explore_std[XILRL_ACTION_COUNT];    /* The most that exploration may add. */
    volatile float smoothing; /* The correlation of one step's noise with the next one's. */

    /* For a corrected action, an output of the present controller beyond these is a bad input. */
    volatile float base_low[XILRL_ACTION_COUNT];
    volatile float base_high[XILRL_ACTION_COUNT];

    /* At first the exported checkpoint's. A load leaves it as it is. */
    volatile xilrl_region region;

    /* The block writes these, and an answer after the values that belong to it. */
    volatile uint32_t load_done;
    volatile uint32_t load_result;
    volatile uint32_t policy_hash[2];
    volatile uint32_t episode;
    volatile uint32_t phase;
    volatile uint32_t rows;
    volatile uint32_t swap_row;
    volatile uint32_t flags;
    volatile uint32_t outside; /* 1 while an input is outside the region. That ends no episode: the rig has to learn. */
    volatile uint32_t ticks;
    volatile uint32_t additions[XILRL_ADDITION_WORDS]; /* What this build adds to the plant's signals, as JSON. */
    volatile float measured[XILRL_MEASURED_COUNT];
    volatile float action[XILRL_ACTION_COUNT];

    /* The host may write here at any time: the network runs on a checked copy. */
    volatile uint32_t calibration[XILRL_CALIBRATION_WORDS];

    struct {
        uint32_t active;
        uint32_t seed;
        uint32_t explore;
        uint32_t max_steps;
        float smoothing;
        float noise[XILRL_ACTION_COUNT];
        xilrl_guard guards[XILRL_ACTION_COUNT];
        float state[XILRL_STATE_SIZE];
        xilrl_bank banks[2];
    } internal;

    /* Row n of an episode is at n % capacity. Last, so that the capacity moves no other member. */
    volatile float experience[XILRL_CAPACITY][XILRL_ROW_SIZE];
} xilrl_block;

/* Call this once. The block then holds the exported policy, and is idle. */
void xilrl_block_init(xilrl_block *block);

/* Call this every XILRL_SAMPLE_TIME_S, and apply the actions only if it returns 0 and the watchdog agrees.
 * rewards holds the plant's XILRL_REWARD_COUNT terms for the sample time that has just ended. It may be NULL
 * if there are none. */
uint32_t xilrl_block_step(xilrl_block *block, const float measured[XILRL_MEASURED_COUNT],
                          const float *rewards, float action[XILRL_ACTION_COUNT]);

#endif

#ifdef __cplusplus
}
#endif

#endif

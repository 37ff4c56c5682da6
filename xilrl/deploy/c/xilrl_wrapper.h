/* The controller as one component with ports, for FMUs and Simulink. A trainable block comes with its watchdog. */
#ifndef XILRL_WRAPPER_H
#define XILRL_WRAPPER_H

#include "xilrl_block.h"

#if XILRL_TRAINABLE
#include "xilrl_watchdog.h"
#define XILRL_TICKS 2 /* In each sample time. The watchdog runs in every one, and the block in the first. */
#else
#define XILRL_TICKS 1
#endif

/* All members are made of 32-bit words. */
typedef struct {
    float measured[XILRL_MEASURED_COUNT];
    float present[XILRL_ACTION_COUNT];
    float action[XILRL_ACTION_COUNT];
#if XILRL_TRAINABLE
    float rewards[XILRL_REWARD_COUNT + 1]; /* C has no empty arrays. */

    /* The rig's model writes these, */
    uint32_t ready;
    uint32_t code;
    uint32_t done;

    /* the host these, */
    volatile uint32_t enable;
    volatile uint32_t alive;
    volatile uint32_t request;
    volatile uint32_t seed;
    volatile uint32_t cycle;
    volatile float start_s;
    volatile uint32_t steps;
    volatile uint32_t clear;

    /* and a tick these. */
    uint32_t in_charge;
    uint32_t running;
    uint32_t control;
    uint32_t tick;
    float row[XILRL_ROW_SIZE]; /* The newest one, for hosts that capture signals. */
    xilrl_watchdog watchdog;
    xilrl_block block;
#else
    uint32_t take_over;
    uint32_t flags;
    uint32_t started;
    float state[XILRL_STATE_SIZE];
#endif
} xilrl_wrapper;

void xilrl_wrapper_init(xilrl_wrapper *wrapper);

/* Call this XILRL_TICKS times in each sample time. */
void xilrl_wrapper_tick(xilrl_wrapper *wrapper);

#endif

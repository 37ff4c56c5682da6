/* See xilrl_wrapper.h. */
#include "xilrl_wrapper.h"

#include <string.h>

#if XILRL_TRAINABLE

/* The watchdog counts in 32 bits. */
static uint32_t microseconds(double seconds)
{
    return (seconds < 4294.0) ? (uint32_t)((seconds * 1e6) + 0.5) : UINT32_MAX;
}

void xilrl_wrapper_init(xilrl_wrapper *wrapper)
{
    (void)memset(wrapper, 0, sizeof(*wrapper));
    xilrl_block_init(&wrapper->block);
    xilrl_watchdog_init(&wrapper->watchdog, microseconds(XILRL_SAMPLE_TIME_S));
}

void xilrl_wrapper_tick(xilrl_wrapper *wrapper)
{
    xilrl_block *const block = &wrapper->block;
    const uint32_t enable = wrapper->enable;
    const uint32_t tick_us = microseconds(XILRL_SAMPLE_TIME_S / XILRL_TICKS);
    if (wrapper->tick == 0u) {
        for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
            block->present[i] = wrapper->present[i];
        }
        /* A stop records the step that has ended the task. */
        if ((block->phase == XILRL_RUNNING) && ((wrapper->code != 0u) || (wrapper->done != 0u))) {
            block->episode_request = 0u;
        }
        (void)xilrl_block_step(block, wrapper->measured, wrapper->rewards, wrapper->action);
        for (int i = 0; (block->rows > 0u) && (i < XILRL_ROW_SIZE); i++) {
            wrapper->row[i] = block->experience[(block->rows - 1u) % XILRL_CAPACITY][i];
        }
    }
    wrapper->tick = (wrapper->tick + 1u) % (uint32_t)XILRL_TICKS;
    wrapper->control = xilrl_watchdog_step(&wrapper->watchdog, tick_us, enable, wrapper->alive, wrapper->code);
    wrapper->running = (block->flags == 0u) ? 1u : 0u;
    wrapper->in_charge = ((wrapper->control == XILRL_ENGAGED) && (enable == XILRL_FROM_BLOCK)) ? wrapper->running : 0u;
}

#else

void xilrl_wrapper_init(xilrl_wrapper *wrapper)
{
    (void)memset(wrapper, 0, sizeof(*wrapper));
}

/* The first sample is always a take-over, so that no rate limit starts from the fallback by mistake. */
void xilrl_wrapper_tick(xilrl_wrapper *wrapper)
{
    if ((wrapper->take_over != 0u) || (wrapper->started == 0u)) {
        xilrl_take_over(wrapper->state, wrapper->present);
    }
    wrapper->started = 1u;
    wrapper->flags = xilrl_step(wrapper->state, wrapper->measured, wrapper->action);
}

#endif

/* The xilrl watchdog: see xilrl_watchdog.h. */
#include "xilrl_watchdog.h"

#include <stdbool.h>

void xilrl_watchdog_init(xilrl_watchdog *watchdog, uint32_t sample_time_us)
{
    const uint32_t half = sample_time_us / 2u;
    watchdog->state = XILRL_RELEASED;
    watchdog->timeout_us = (half > (UINT32_MAX / 5u)) ? UINT32_MAX : (5u * half);
    watchdog->silence_us = 0u;
    watchdog->alive = 0u;
    watchdog->armed = 0u;
}

uint32_t xilrl_watchdog_step(xilrl_watchdog *watchdog, uint32_t elapsed_us, uint32_t enable, uint32_t alive,
                             uint32_t veto)
{
    const bool fed = alive != watchdog->alive;
    watchdog->alive = alive;
    if ((enable != XILRL_FROM_PC) && (enable != XILRL_FROM_BLOCK)) {
        /* Only a release arms it, so a rig that restarts in the middle of an episode keeps control. */
        watchdog->armed = 0u;
        if ((enable == XILRL_RELEASE) && (watchdog->timeout_us > 0u)) {
            watchdog->armed = 1u;
        }
        watchdog->state = XILRL_RELEASED;
    } else if (watchdog->state == XILRL_ENGAGED) {
        if (veto != 0u) {
            watchdog->state = XILRL_VETOED;
        } else if (fed) {
            watchdog->silence_us = 0u;
        } else if (elapsed_us >= (watchdog->timeout_us - watchdog->silence_us)) {
            watchdog->state = XILRL_TIMED_OUT;
        } else {
            watchdog->silence_us += elapsed_us;
        }
    } else if ((watchdog->armed != 0u) && fed) {
        watchdog->armed = 0u;
        watchdog->silence_us = 0u;
        if (veto != 0u) {
            watchdog->state = XILRL_VETOED;
        } else {
            watchdog->state = XILRL_ENGAGED;
        }
    } else {
        /* It waits for a release, or for a sign of life. */
    }
    return watchdog->state;
}

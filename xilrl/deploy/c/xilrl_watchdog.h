/* The xilrl watchdog: it runs on the rig, and says whose actions reach the actuators.
 *
 * C99, no heap and no global state. A watchdog of all zeros gives nobody control.
 */
#ifndef XILRL_WATCHDOG_H
#define XILRL_WATCHDOG_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* enable, which the minion writes */
#define XILRL_RELEASE 0u
#define XILRL_FROM_PC 1u    /* Apply the actions that come with the alive counter. */
#define XILRL_FROM_BLOCK 2u /* Apply the RL block's actions. */

/* state. In all but XILRL_ENGAGED the rig's own controller is in charge. */
#define XILRL_RELEASED 0u
#define XILRL_ENGAGED 1u
#define XILRL_TIMED_OUT 2u /* The alive counter stood still. This lasts until enable is XILRL_RELEASE. */
#define XILRL_VETOED 3u    /* The rig objected. So does this. */

typedef struct {
    uint32_t state;
    uint32_t timeout_us;
    uint32_t silence_us;
    uint32_t alive;
    uint32_t armed;
} xilrl_watchdog;

/* The timeout is two and a half of the policy's sample times. */
void xilrl_watchdog_init(xilrl_watchdog *watchdog, uint32_t sample_time_us);

/* Call this at least twice per sample time, with the time since the last call and the newest enable and alive.
 * veto is not 0 while the rig has a reason of its own to keep control, such as a trouble code. Returns the state. */
uint32_t xilrl_watchdog_step(xilrl_watchdog *watchdog, uint32_t elapsed_us, uint32_t enable, uint32_t alive,
                             uint32_t veto);

#ifdef __cplusplus
}
#endif

#endif

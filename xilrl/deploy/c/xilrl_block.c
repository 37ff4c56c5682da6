/* The xilrl RL block. Its code is the same for every policy: see xilrl_block.h. */
#include "xilrl_block.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "xilrl_tables.h"

#if (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST)
#error "Fast math removes the checks for values that are not finite. Compile this file without it."
#endif

#if XILRL_KEEPS_REMAINDERS && defined(__ASSOCIATIVE_MATH__)
#error "Associative math removes the remainders that keep filters and integrals from stalling. Compile without it."
#endif

/* With a layer's widths known, the compiler keeps its sums in vector registers. */
#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__)
#define SPECIALISED static inline __attribute__((always_inline))
#else
#define SPECIALISED static inline
#endif

#if XILRL_TRAINABLE || XILRL_A2L
#define TUNABLE volatile
#else
#define TUNABLE
#endif

/* Where things stand in a state. STARTED is 1 after a step, -1 after a take-over, and otherwise 0. */
#define STARTED 0
#define LAST_ACTION XILRL_STATE_ACTIONS
#define CARRY (XILRL_STATE_ACTIONS + XILRL_ACTION_COUNT)
#define PREVIOUS XILRL_STATE_OBSERVATIONS

/* A step's observations, and then their remainders if those are kept. */
#define OBSERVED_SIZE (XILRL_STATE_SIZE - XILRL_STATE_OBSERVATIONS)

/* A filter would hold a damaged value for long. Without one, all but STARTED is checked where it is used. */
#if XILRL_KEEPS_REMAINDERS
#define CHECKED_SIZE XILRL_STATE_SIZE
#else
#define CHECKED_SIZE 1
#endif

typedef struct {
#if XILRL_TRAINABLE
    float noise[XILRL_ACTION_COUNT]; /* To explore with, in standard deviations; or zeros. */
    float room[XILRL_ACTION_COUNT];  /* The most that this noise may add to each action. */
    float sampled[XILRL_ACTION_COUNT];
#endif
    float distribution[XILRL_OUTPUT_COUNT];
    float wanted[XILRL_ACTION_COUNT];
} decision;

#if XILRL_A2L
volatile xilrl_readings xilrl_monitor;
#endif

/* ---- Arithmetic ---- */

SPECIALISED bool usable(float value)
{
    return fabsf(value) < TOO_LARGE;
}

/* Counting needs no branch, so it vectorises. */
SPECIALISED bool all_usable(const float *values, int count)
{
    int found = 0;
    for (int i = 0; i < count; i++) {
        found += usable(values[i]) ? 1 : 0;
    }
    return found == count;
}

/* Unlike fminf and fmaxf, this lets a NaN through to the next check. A limit that is NaN limits nothing. */
SPECIALISED float clamp(float value, float low, float high)
{
    const float raised = (value < low) ? low : value;
    return (raised > high) ? high : raised;
}

/* A minimax fit on [-8, 8], within 4e-7 of tanh. It is faster than tanhf, and the same with every libm. */
#define TANH_REACH 8.0f
SPECIALISED float rational_tanh(float x)
{
    const float s = x * x;
    const float p = (((((((1.5292445e-8f * s) + 2.1939113e-5f) * s) + 3.5743127e-3f) * s) + 0.13446794f) * s) + 1.0f;
    const float q = (((((((8.547688e-7f * s) + 3.4157175e-4f) * s) + 0.0261748f) * s) + 0.46780124f) * s) + 1.0f;
    return (x * p) / q;
}

SPECIALISED float squash(float x)
{
    return rational_tanh(clamp(x, -TANH_REACH, TANH_REACH));
}

/* ---- Observations with remainders ----
 *
 * A slow filter or an integral may grow by less than its last bit in a step. As a pair it has twice the bits.
 */

SPECIALISED pair exactly(float value)
{
    const pair result = {value, 0.0f};
    return result;
}

SPECIALISED pair negated(pair term)
{
    const pair result = {-term.value, -term.remainder};
    return result;
}

/* Knuth's two-sum. The order of the operations is what makes it exact. */
SPECIALISED pair add(pair a, pair b)
{
    const float rounded = a.value + b.value;
    pair result = exactly(rounded);
#if XILRL_KEEPS_REMAINDERS
    const float of_b = rounded - a.value;
    const float of_a = rounded - of_b;
    const float lost = ((a.value - of_a) + (b.value - of_b)) + (a.remainder + b.remainder);
    result.value = rounded + lost;
    result.remainder = lost - (result.value - rounded);
#endif
    return result;
}

SPECIALISED pair fetch(const float *observed, int index)
{
    pair result = exactly(observed[index]);
#if XILRL_KEEPS_REMAINDERS
    result.remainder = observed[XILRL_OBSERVATION_COUNT + index];
#endif
    return result;
}

SPECIALISED void store(float *observed, int index, pair term)
{
    observed[index] = term.value;
#if XILRL_KEEPS_REMAINDERS
    observed[XILRL_OBSERVATION_COUNT + index] = term.remainder;
#endif
}

SPECIALISED float excess(pair term, float level)
{
    float result = term.value - level;
#if XILRL_KEEPS_REMAINDERS
    result += term.remainder;
#endif
    return result;
}

/* ---- Whole numbers. These leave a continuous action's values as they are. ---- */

SPECIALISED float rounded_down(int action, float value, float allowance)
{
#if DISCRETE_COUNT > 0
    return (HEADS[action].levels > 0) ? floorf(value + allowance) : value;
#else
    (void)action;
    (void)allowance;
    return value;
#endif
}

SPECIALISED float nearest(int action, float value)
{
    return rounded_down(action, value, 0.5f);
}

SPECIALISED float as_upper_limit(int action, float value)
{
    return rounded_down(action, value, WHOLE);
}

SPECIALISED float as_lower_limit(int action, float value)
{
    return -rounded_down(action, -value, WHOLE);
}

/* ---- The network ---- */

/* Every sum runs input by input, as in the minion. Sixteen at a time fill four vector registers. */
SPECIALISED void dense(const float *layer, int inputs, int outputs, const float *in, float *out)
{
    const float *const weights = &layer[outputs];
    const int in_sixteens = outputs - (outputs % 16);
    for (int first = 0; first < in_sixteens; first += 16) {
        float a[4];
        float b[4];
        float c[4];
        float d[4];
        for (int j = 0; j < 4; j++) {
            const float *const bias = &layer[first + j];
            a[j] = bias[0];
            b[j] = bias[4];
            c[j] = bias[8];
            d[j] = bias[12];
        }
        for (int i = 0; i < inputs; i++) {
            const float *const row = &weights[(i * outputs) + first];
            for (int j = 0; j < 4; j++) {
                a[j] += in[i] * row[j];
                b[j] += in[i] * row[j + 4];
                c[j] += in[i] * row[j + 8];
                d[j] += in[i] * row[j + 12];
            }
        }
        for (int j = 0; j < 4; j++) {
            float *const sum = &out[first + j];
            sum[0] = a[j];
            sum[4] = b[j];
            sum[8] = c[j];
            sum[12] = d[j];
        }
    }
    for (int first = in_sixteens; first < outputs; first++) {
        float sum = layer[first];
        for (int i = 0; i < inputs; i++) {
            sum += in[i] * weights[(i * outputs) + first];
        }
        out[first] = sum;
    }
}

#if HIDDEN_COUNT > 0
/* Replaces the neurons with the next layer's, and returns where the layer after that begins. */
SPECIALISED int hidden_layer(const xilrl_parameters *policy, int first, int inputs, int outputs, float *neurons)
{
    float sums[XILRL_WIDEST];
    dense(&policy->weights[first], inputs, outputs, neurons, sums);
    if (policy->relu != 0u) {
        for (int j = 0; j < outputs; j++) {
            neurons[j] = (sums[j] < 0.0f) ? 0.0f : sums[j];
        }
    } else {
        /* Compilers vectorise these loops apart, but not as one. */
        for (int j = 0; j < outputs; j++) {
            sums[j] = clamp(sums[j], -TANH_REACH, TANH_REACH);
        }
        for (int j = 0; j < outputs; j++) {
            neurons[j] = rational_tanh(sums[j]);
        }
    }
    return first + ((inputs + 1) * outputs);
}
#endif

SPECIALISED void forward(const xilrl_parameters *policy, const float *observed, float *distribution)
{
    float neurons[XILRL_WIDEST];
    int first;
    for (int i = 0; i < XILRL_OBSERVATION_COUNT; i++) {
        neurons[i] = excess(fetch(observed, i), policy->centre[i]) * policy->scale[i];
    }
    first = HIDDEN_LAYERS(policy, neurons);
    dense(&policy->weights[first], XILRL_LAST_WIDTH, XILRL_OUTPUT_COUNT, neurons, distribution);
}

/* ---- One control step: judge, observe, decide, limit ---- */

SPECIALISED bool all_within(const float *measured, const TUNABLE float *low, const TUNABLE float *high)
{
    int broken = 0;
    for (int i = 0; i < XILRL_MEASURED_COUNT; i++) {
        const float least = low[i];
        const float most = high[i];
        broken += (least <= measured[i]) ? 0 : 1;
        broken += (measured[i] <= most) ? 0 : 1;
    }
    return broken == 0;
}

SPECIALISED bool all_plausible(const float *measured, const TUNABLE float *low, const TUNABLE float *high)
{
    const bool within = all_within(measured, low, high);
    return within && all_usable(measured, XILRL_MEASURED_COUNT);
}

SPECIALISED float last_action(const float *state, int action)
{
    return (fabsf(state[STARTED]) > 0.5f) ? state[LAST_ACTION + action] : ACTIONS[action].fallback;
}

#if USES_LOW_PASS
SPECIALISED pair low_pass(const derivation *rule, pair input, pair before)
{
    const float lag = excess(input, before.value) - before.remainder;
    return add(before, exactly(rule->gain * lag));
}
#endif

#if USES_INTEGRAL
SPECIALISED pair integral(const derivation *rule, const float *state, float input, pair before)
{
    float admitted = input;
    pair total;
    if (rule->right >= 0) {
        const float last = last_action(state, (int)rule->right);
        const float room = (input > 0.0f) ? (rule->high - last) : (last - rule->low);
        admitted *= clamp(room / (WINDUP_BAND * (rule->high - rule->low)), 0.0f, 1.0f);
    }
    total = add(before, exactly(rule->gain * admitted));
    if (excess(total, rule->constant.value) > rule->constant.remainder) {
        total = rule->constant;
    }
    if (excess(negated(total), rule->constant.value) > rule->constant.remainder) {
        total = negated(rule->constant);
    }
    return total;
}
#endif

SPECIALISED pair derive(const derivation *rule, const float *state, const float *observed)
{
    const float *const before = &state[PREVIOUS];
    const int left = (int)rule->left;
    pair result = exactly(0.0f);
    switch (rule->kind) {
    case RULE_DIFFERENCE:
        result = add(fetch(observed, left), negated(fetch(observed, (int)rule->right)));
        break;
    case RULE_CHANGE:
        if (state[STARTED] > 0.5f) {
            result = add(fetch(observed, left), negated(fetch(before, left)));
        }
        break;
#if USES_AFFINE
    case RULE_AFFINE:
        result = fetch(observed, left);
        result = add((rule->gain < 0.0f) ? negated(result) : result, rule->constant);
        break;
#endif
#if USES_PREVIOUS
    case RULE_PREVIOUS:
        result = fetch((state[STARTED] > 0.5f) ? before : observed, left);
        break;
#endif
#if USES_LAST_ACTION
    case RULE_LAST_ACTION:
        result = exactly(last_action(state, left));
        break;
#endif
#if USES_LOW_PASS
    case RULE_LOW_PASS:
        result = fetch(observed, left);
        if (state[STARTED] > 0.5f) {
            result = low_pass(rule, result, fetch(before, (int)rule->target));
        }
        break;
#endif
#if USES_INTEGRAL
    case RULE_INTEGRAL:
        if (state[STARTED] > 0.5f) {
            result = fetch(before, (int)rule->target);
        }
        result = integral(rule, state, observed[left], result);
        break;
#endif
    default: /* RULE_POSITIVE, which lets a NaN through to the next check. */
        if (!(observed[left] < 0.0f)) {
            result = fetch(observed, left);
        }
        break;
    }
    return result;
}

SPECIALISED void observe(const float *state, const float *measured, float *observed)
{
    for (int i = 0; i < XILRL_MEASURED_COUNT; i++) {
        store(observed, (int)MEASURED_INDEX[i], exactly(measured[i]));
    }
    for (int i = 0; i < DERIVED_COUNT; i++) {
        store(observed, (int)DERIVED[i].target, derive(&DERIVED[i], state, observed));
    }
}

/* A continuous action, or the correction of one. Its mean is output `first`. */
SPECIALISED float draw_value(const xilrl_parameters *policy, int i, int first, decision *choice)
{
    const float mean = choice->distribution[first];
    float share = squash(mean);
#if XILRL_TRAINABLE
    const float room = choice->room[i] / ACTIONS[i].half_range;
    const float least = share - room;
    const float most = share + room;
    if (policy->learned_std != 0u) {
        float *const log_stds = &choice->distribution[CONTINUOUS_COUNT];
        log_stds[first] = clamp(log_stds[first], -LOG_STD_LIMIT, LOG_STD_LIMIT);
        choice->sampled[i] = mean + (expf(log_stds[first]) * choice->noise[i]);
        share = clamp(squash(choice->sampled[i]), least, most);
    } else {
        share = clamp(clamp(share + (policy->noise_std * choice->noise[i]), -1.0f, 1.0f), least, most);
        choice->sampled[i] = share;
    }
#else
    (void)policy;
#endif
    return ACTIONS[i].middle + (share * ACTIONS[i].half_range);
}

#if DISCRETE_COUNT > 0

#if XILRL_TRAINABLE
/* The level whose share of the odds holds the noise's quantile. */
static int32_t quantile(const float *logits, int32_t levels, float largest, float noise)
{
    float remaining = 0.0f;
    int32_t level = 0;
    for (int32_t i = 0; i < levels; i++) {
        remaining += expf(logits[i] - largest);
    }
    remaining *= 0.5f * erfcf(-0.70710678f * noise);
    while (level < (levels - 1)) {
        remaining -= expf(logits[level] - largest);
        if (remaining < 0.0f) {
            break;
        }
        level++;
    }
    return level;
}
#endif

/* A discrete action: the likeliest value, and the lowest of those in a tie. Noise may move it within its room. */
SPECIALISED float draw_level(int i, decision *choice)
{
    const float *const logits = &choice->distribution[HEADS[i].first];
    int32_t likeliest = 0;
    float level;
    for (int32_t other = 1; other < HEADS[i].levels; other++) {
        if (logits[other] > logits[likeliest]) {
            likeliest = other;
        }
    }
    level = (float)likeliest;
#if XILRL_TRAINABLE
    choice->sampled[i] = level;
    if (fabsf(choice->noise[i]) > 0.0f) {
        const int32_t sample = quantile(logits, HEADS[i].levels, logits[likeliest], choice->noise[i]);
        const float room = floorf(choice->room[i]);
        choice->sampled[i] = (float)sample;
        level = clamp(choice->sampled[i], level - room, level + room);
    }
#endif
    return (ACTIONS[i].middle - ACTIONS[i].half_range) + level;
}

#endif

#if CORRECTED_COUNT > 0
SPECIALISED float corrected(int i, const float *observed, float correction)
{
    float share = 1.0f;
#if XILRL_A2L
    const float authority = xilrl_calibration.authority[i];
    share = (authority > 0.0f) ? clamp(authority, 0.0f, 1.0f) : 0.0f;
#endif
    return (share * correction) + clamp(observed[BASES[i].signal], BASES[i].low, BASES[i].high);
}
#endif

/* From the network's outputs to the actions before their limits. */
SPECIALISED void decide(const xilrl_parameters *policy, const float *observed, decision *choice)
{
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
#if DISCRETE_COUNT > 0
        if (HEADS[i].levels > 0) {
            choice->wanted[i] = draw_level(i, choice);
        } else {
            choice->wanted[i] = draw_value(policy, i, (int)HEADS[i].first, choice);
        }
#else
        choice->wanted[i] = draw_value(policy, i, i, choice);
#endif
#if CORRECTED_COUNT > 0
        if (BASES[i].signal >= 0) {
            choice->wanted[i] = corrected(i, observed, choice->wanted[i]);
        }
#else
        (void)observed;
#endif
    }
}

/* Returns whether all bounds are finite. */
SPECIALISED bool apply_bounds(const float *observed, float *action)
{
    int32_t next = 0;
    bool sound = true;
    for (int i = 0; i < BOUND_COUNT; i++) {
        const int which = (int)BOUNDS[i].action;
        float value = BOUNDS[i].offset;
        bool active = true;
        while (next < BOUNDS[i].end) {
            const bound_operand *const operand = &OPERANDS[next];
            const float input = observed[operand->signal];
            value += operand->gain * excess(fetch(observed, (int)operand->signal), operand->pivot);
            active = active && (operand->above < input) && (input < operand->below);
            next++;
        }
        sound = sound && usable(value);
        value = BOUNDS[i].upper ? as_upper_limit(which, value) : as_lower_limit(which, value);
        if (active && (BOUNDS[i].upper ? (action[which] > value) : (action[which] < value))) {
            action[which] = value;
        }
    }
    return sound;
}

SPECIALISED float held(float action, float last, float change, float low, float high)
{
    return clamp(clamp(action, last - change, last + change), low, high);
}

/* The calibration acts before the policy's own limits, so that no value in it can break one of them. */
SPECIALISED float calibrated(int i, float wanted, float last)
{
#if XILRL_A2L
    const float change = as_upper_limit(i, fabsf(xilrl_calibration.largest_change[i]));
    const float low = as_lower_limit(i, xilrl_calibration.low[i]);
    const float high = as_upper_limit(i, xilrl_calibration.high[i]);
    return clamp(clamp(wanted, low, high), last - change, last + change);
#else
    (void)i;
    (void)last;
    return wanted;
#endif
}

/* Move the last actions towards the wanted ones. Bounds overrule the rate, a hard rate them, and the range all. */
SPECIALISED bool limit(float *state, const float *observed, const float *wanted)
{
    float *const action = &state[LAST_ACTION];
    float *const carry = &state[CARRY];
    float last[XILRL_ACTION_COUNT];
    bool sound = all_usable(carry, XILRL_ACTION_COUNT);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        /* What rounding takes from a step goes into the next, or a slow ramp would drift. */
        const float down = carry[i] - ACTIONS[i].largest_change;
        const float up = carry[i] + ACTIONS[i].largest_change;
        float goal;
        last[i] = nearest(i, last_action(state, i));
        goal = calibrated(i, wanted[i], last[i]);
        action[i] = clamp(goal, last[i] + down, last[i] + up);
        carry[i] = clamp(goal - last[i], down, up) - (action[i] - last[i]);
    }
    sound = apply_bounds(observed, action) && sound;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        action[i] = held(action[i], last[i], ACTIONS[i].hard_change, ACTIONS[i].low, ACTIONS[i].high);
    }
    return sound && all_usable(last, XILRL_ACTION_COUNT) && all_usable(action, XILRL_ACTION_COUNT);
}

static void forget(float *state)
{
    for (int i = 0; i < XILRL_STATE_SIZE; i++) {
        state[i] = 0.0f;
    }
}

static void take_over(float *state, const volatile float *present)
{
    forget(state);
    state[STARTED] = -1.0f;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        state[LAST_ACTION + i] = present[i];
    }
}

static void fall_back(float *state, float *action)
{
    forget(state);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        action[i] = ACTIONS[i].fallback;
    }
}

/* For finite inputs. Returns whether the result is finite too. If not, the caller has to fall back. */
SPECIALISED bool control(const xilrl_parameters *policy, float *state, const float *measured, decision *choice,
                         float *action)
{
    float observed[OBSERVED_SIZE];
    bool sound = false;
    observe(state, measured, observed);
    forward(policy, observed, choice->distribution);
    if (all_usable(state, CHECKED_SIZE) && all_usable(choice->distribution, XILRL_OUTPUT_COUNT)) {
        decide(policy, observed, choice);
        sound = limit(state, observed, choice->wanted);
        state[STARTED] = 1.0f;
        for (int i = 0; i < OBSERVED_SIZE; i++) {
            state[PREVIOUS + i] = observed[i];
        }
        for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
            action[i] = state[LAST_ACTION + i];
        }
    }
    return sound;
}

#if XILRL_TRAINABLE || XILRL_A2L
static void publish(volatile float *to, const float *values, int count)
{
    for (int i = 0; i < count; i++) {
        to[i] = values[i];
    }
}
#endif

#if !XILRL_TRAINABLE

/* ---- The frozen controller ---- */

void xilrl_take_over(float state[XILRL_STATE_SIZE], const float present[XILRL_ACTION_COUNT])
{
    take_over(state, present);
}

void xilrl_reset(float state[XILRL_STATE_SIZE])
{
    forget(state);
}

uint32_t xilrl_step(float state[XILRL_STATE_SIZE], const float measured[XILRL_MEASURED_COUNT],
                    float action[XILRL_ACTION_COUNT])
{
#if XILRL_A2L
    const volatile xilrl_region *const region = &xilrl_calibration.region;
#else
    const xilrl_region *const region = &REGION;
#endif
    decision choice;
    uint32_t flags = all_within(measured, region->low, region->high) ? 0u : XILRL_OUTSIDE;
    if (!all_plausible(measured, region->plausible_low, region->plausible_high)) {
        flags = XILRL_BAD_INPUT;
    } else if (!control(&PARAMETERS, state, measured, &choice, action)) {
        flags = XILRL_BAD_RESULT;
    } else {
        /* The actions are the policy's. */
    }
    if ((flags & XILRL_FELL_BACK) != 0u) {
        fall_back(state, action);
    }
#if XILRL_A2L
    publish(xilrl_monitor.measured, measured, XILRL_MEASURED_COUNT);
    publish(xilrl_monitor.action, action, XILRL_ACTION_COUNT);
    xilrl_monitor.flags = flags;
#endif
    return flags;
}

#else

/* ---- The trainable block: calibration ---- */

#if XILRL_CAPACITY < 2u
#error "An episode needs two rows of experience."
#endif

static uint32_t examine(const xilrl_bank *bank)
{
    /* The CRC of each four bits under the reflected polynomial 0xEDB88320. */
    static const uint32_t NIBBLES[16] = {
        0x00000000u, 0x1DB71064u, 0x3B6E20C8u, 0x26D930ACu,
        0x76DC4190u, 0x6B6B51F4u, 0x4DB26158u, 0x5005713Cu,
        0xEDB88320u, 0xF00F9344u, 0xD6D6A3E8u, 0xCB61B38Cu,
        0x9B64C2B0u, 0x86D3D2D4u, 0xA00AE278u, 0xBDBDF21Cu,
    };
    uint32_t crc = 0xFFFFFFFFu;
    uint32_t result;
    for (int i = 0; i < (XILRL_CALIBRATION_WORDS - 1); i++) {
        crc ^= bank->words[i];
        for (int nibble = 0; nibble < 8; nibble++) {
            crc = (crc >> 4u) ^ NIBBLES[crc & 15u];
        }
    }
    if ((crc ^ 0xFFFFFFFFu) != bank->content.checksum) {
        result = XILRL_BAD_CHECKSUM;
    } else if (bank->content.layout != XILRL_LAYOUT) {
        result = XILRL_BAD_LAYOUT;
    } else {
        result = XILRL_ACCEPTED;
    }
    return result;
}

/* Copy first and check the copy: the host may write again between a check and a copy. */
static void load(xilrl_block *block)
{
    const uint32_t spare = (block->internal.active & 1u) ^ 1u;
    xilrl_bank *const bank = &block->internal.banks[spare];
    uint32_t result;
    for (int i = 0; i < XILRL_CALIBRATION_WORDS; i++) {
        bank->words[i] = block->calibration[i];
    }
    result = examine(bank);
    if (result == XILRL_ACCEPTED) {
        block->internal.active = spare;
        block->policy_hash[0] = bank->content.policy_hash[0];
        block->policy_hash[1] = bank->content.policy_hash[1];
        if (block->phase == XILRL_RUNNING) {
            block->swap_row = block->rows;
        }
    }
    block->load_result = result;
}

static const xilrl_bank *bank_in_use(const xilrl_block *block)
{
    return &block->internal.banks[block->internal.active & 1u];
}

/* ---- The trainable block: episodes ---- */

/* Draw `number` of a seed's stream: SplitMix64's mixing, then Box and Muller's transform. */
static float standard_normal(uint32_t seed, uint32_t number)
{
    uint64_t bits = ((((uint64_t)seed << 32u) | (uint64_t)number) + 1u) * 0x9E3779B97F4A7C15uLL;
    uint32_t radial;
    uint32_t angular;
    bits = (bits ^ (bits >> 30u)) * 0xBF58476D1CE4E5B9uLL;
    bits = (bits ^ (bits >> 27u)) * 0x94D049BB133111EBuLL;
    bits ^= bits >> 31u;
    radial = (uint32_t)(bits >> 40u) + 1u; /* Not 0, so its logarithm is finite. */
    angular = (uint32_t)bits & 0xFFFFFFu;
    return sqrtf(-2.0f * logf((float)radial / 16777216.0f)) * cosf(6.2831853f * ((float)angular / 16777216.0f));
}

/* Returns whether the limits are sound, and one step can bring the actuators within them. */
static bool take_limits(xilrl_block *block)
{
    const float smoothing = block->smoothing;
    bool sound = (smoothing >= 0.0f) && (smoothing < 1.0f);
    block->internal.smoothing = smoothing;
    take_over(block->internal.state, block->present);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        xilrl_guard *const guard = &block->internal.guards[i];
        const float present = nearest(i, block->internal.state[LAST_ACTION + i]);
        guard->low = as_lower_limit(i, block->low[i]);
        guard->high = as_upper_limit(i, block->high[i]);
        guard->largest_change = as_upper_limit(i, block->largest_change[i]);
        guard->explore = block->explore_std[i];
        sound = sound && usable(present) && (guard->low <= guard->high);
        sound = sound && ((guard->low - guard->largest_change) <= present);
        sound = sound && (present <= (guard->high + guard->largest_change));
        sound = sound && (guard->largest_change > 0.0f) && (guard->explore >= 0.0f) && usable(guard->explore);
        block->internal.noise[i] = 0.0f;
    }
    return sound;
}

static void start(xilrl_block *block)
{
    /* After a refused load, the host would take the old policy's episode for the new one's. */
    const bool ready = (block->load_result == XILRL_ACCEPTED) && (examine(bank_in_use(block)) == XILRL_ACCEPTED);
    const uint32_t phase = take_limits(block) ? XILRL_RUNNING : XILRL_OUT_OF_LIMITS;
    block->internal.seed = block->seed;
    block->internal.explore = block->explore;
    block->internal.max_steps = block->max_steps;
    block->rows = 0u;
    block->rows_fetched = 0u;
    block->swap_row = 0u;
    block->phase = ready ? phase : XILRL_REFUSED;
}

/* Returns the column after them. */
static int append(volatile float *row, int column, const float *values, int count)
{
    publish(&row[column], values, count);
    return column + count;
}

static void record(xilrl_block *block, const float *measured, const float *rewards, const decision *choice,
                   const float *action)
{
    const uint32_t number = block->rows;
    volatile float *const row = block->experience[number % XILRL_CAPACITY];
    int column = append(row, 0, measured, XILRL_MEASURED_COUNT);
    column = append(row, column, rewards, XILRL_REWARD_COUNT);
    column = append(row, column, choice->noise, XILRL_ACTION_COUNT);
    column = append(row, column, choice->distribution, XILRL_OUTPUT_COUNT);
    column = append(row, column, choice->sampled, XILRL_ACTION_COUNT);
    column = append(row, column, choice->wanted, XILRL_ACTION_COUNT);
    column = append(row, column, action, XILRL_ACTION_COUNT);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        row[column + i] = block->present[i];
    }
    block->rows = number + 1u;
}

/* An episode that ends does so on a row of its own, for which there must still be room. */
static uint32_t next_phase(const xilrl_block *block, bool stop)
{
    const uint32_t rows = block->rows;
    uint32_t phase;
    if (stop) {
        phase = XILRL_STOPPED;
    } else if (rows >= block->internal.max_steps) {
        phase = XILRL_FINISHED;
    } else if ((rows - block->rows_fetched) >= (XILRL_CAPACITY - 1u)) {
        phase = XILRL_BUFFER_FULL;
    } else {
        phase = XILRL_RUNNING;
    }
    return phase;
}

/* A first-order filter that keeps the variance. */
static void draw_noise(xilrl_block *block, decision *choice)
{
    const float kept = block->internal.smoothing;
    const float added = sqrtf(1.0f - (kept * kept));
    const uint32_t drawn = block->rows * (uint32_t)XILRL_ACTION_COUNT;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        float *const noise = &block->internal.noise[i];
        *noise = (kept * (*noise)) + (added * standard_normal(block->internal.seed, drawn + (uint32_t)i));
        choice->noise[i] = clamp(*noise, -LARGEST_NOISE, LARGEST_NOISE);
        choice->room[i] = block->internal.guards[i].explore * fabsf(choice->noise[i]);
    }
}

/* A control step, and then the rig's limits. */
static bool guarded_control(xilrl_block *block, const float *measured, decision *choice, float *action)
{
    float *const state = block->internal.state;
    float last[XILRL_ACTION_COUNT];
    bool sound;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        last[i] = nearest(i, state[LAST_ACTION + i]);
    }
    sound = control(&bank_in_use(block)->content.parameters, state, measured, choice, action);
    if (sound) {
        for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
            const xilrl_guard *const guard = &block->internal.guards[i];
            action[i] = held(action[i], last[i], guard->largest_change, guard->low, guard->high);
            state[LAST_ACTION + i] = action[i];
        }
    }
    return sound;
}

static uint32_t run(xilrl_block *block, bool stop, const float *measured, const float *rewards, float *action)
{
    static const decision NO_DECISION = {{0}, {0}, {0}, {0}, {0}};
    decision choice = NO_DECISION;
    uint32_t phase = next_phase(block, stop);
    uint32_t flags = 0u;
    if (phase == XILRL_RUNNING) {
        if (block->internal.explore != 0u) {
            draw_noise(block, &choice);
        }
        if (!guarded_control(block, measured, &choice, action)) {
            flags = XILRL_BAD_RESULT;
            phase = XILRL_FAULT;
        }
    }
    if (phase != XILRL_RUNNING) {
        choice = NO_DECISION;
        flags |= XILRL_IDLE;
        fall_back(block->internal.state, action);
    }
    record(block, measured, rewards, &choice, action);
    block->phase = phase;
    return flags;
}

static bool inputs_sound(const xilrl_block *block, const float *measured, const float *rewards)
{
    bool sound = all_plausible(measured, block->region.plausible_low, block->region.plausible_high);
#if CORRECTED_COUNT > 0
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        const float low = block->base_low[i];
        const float high = block->base_high[i];
        for (int j = 0; j < XILRL_MEASURED_COUNT; j++) {
            if (MEASURED_INDEX[j] == BASES[i].signal) {
                sound = sound && (low <= measured[j]) && (measured[j] <= high);
            }
        }
    }
#endif
    return sound && all_usable(rewards, XILRL_REWARD_COUNT);
}

void xilrl_block_init(xilrl_block *block)
{
    volatile unsigned char *const bytes = (volatile unsigned char *)block;
    const size_t size = (size_t)offsetof(xilrl_block, experience);
    for (size_t i = 0u; i < size; i++) {
        bytes[i] = 0u;
    }
    block->layout = XILRL_LAYOUT;
    block->capacity = XILRL_CAPACITY;
    block->flags = XILRL_IDLE;
    block->smoothing = SMOOTHING;
    block->region = REGION;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        block->present[i] = ACTIONS[i].fallback;
        block->low[i] = ACTIONS[i].low;
        block->high[i] = ACTIONS[i].high;
        block->largest_change[i] = TOO_LARGE;
        block->explore_std[i] = RIG_SHARE * (ACTIONS[i].high - ACTIONS[i].low);
        block->base_low[i] = -TOO_LARGE;
        block->base_high[i] = TOO_LARGE;
    }
    for (int i = 0; i < XILRL_ADDITION_WORDS; i++) {
        block->additions[i] = ADDITIONS[i];
    }
    for (int i = 0; i < XILRL_CALIBRATION_WORDS; i++) {
        block->calibration[i] = FIRST_CALIBRATION[i];
    }
    load(block);
}

uint32_t xilrl_block_step(xilrl_block *block, const float measured[XILRL_MEASURED_COUNT],
                          const float *rewards, float action[XILRL_ACTION_COUNT])
{
    /* In this order, a load that was requested before an episode is never seen after it. */
    const uint32_t episode_request = block->episode_request;
    const uint32_t load_request = block->load_request;
    const bool sound = inputs_sound(block, measured, rewards);
    uint32_t flags = XILRL_IDLE;
    if (load_request != block->load_done) {
        load(block);
        block->load_done = load_request;
    }
    if ((episode_request != block->episode) && (episode_request != 0u)) {
        start(block);
        block->episode = episode_request;
    }
    if ((block->phase == XILRL_RUNNING) && sound) {
        flags = run(block, episode_request == 0u, measured, rewards, action);
    } else {
        if (block->phase == XILRL_RUNNING) {
            block->phase = XILRL_FAULT;
        }
        if (!sound) {
            flags |= XILRL_BAD_INPUT;
        }
        fall_back(block->internal.state, action);
    }
    publish(block->measured, measured, XILRL_MEASURED_COUNT);
    publish(block->action, action, XILRL_ACTION_COUNT);
    block->outside = all_within(measured, block->region.low, block->region.high) ? 0u : 1u;
    block->flags = flags;
    block->ticks = block->ticks + 1u;
    return flags;
}

#endif

/* The xilrl RL block. This file is the same for every policy: see xilrl_block.h. */
#include "xilrl_block.h"

#include <math.h>
#include <stddef.h>

#if (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST)
#error "Fast math removes the checks for values that are not finite. Compile this file without it."
#endif

/* With a layer's widths known, the compiler keeps its sums in vector registers. */
#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__)
#define SPECIALISED static inline __attribute__((always_inline))
#else
#define SPECIALISED static inline
#endif

/* A value, and what rounding took from it. */
typedef struct {
    float value;
    float remainder;
} pair;

typedef enum {
    RULE_DIFFERENCE,
    RULE_CHANGE,
    RULE_POSITIVE,
    RULE_AFFINE,
    RULE_PREVIOUS,
    RULE_LAST_ACTION,
    RULE_LOW_PASS,
    RULE_INTEGRAL
} operation;

typedef struct {
    uint16_t target;
    operation kind;
    uint16_t left;
    int16_t right; /* The subtrahend of a difference, or the action that holds an integral, or -1. */
#if XILRL_KEEPS_REMAINDERS
    float gain;    /* The sign in gain * left + constant; the share of the way that a filter goes; the sample time. */
    pair constant; /* That constant, or an integral's limit. */
#endif
} derivation;

/* Where an action's mean or its logits stand among the network's outputs. A continuous action has 0 levels. */
typedef struct {
    int32_t first;
    int32_t levels;
} head;

typedef struct {
    float low, high, middle, half_range, largest_change, hard_change, fallback;
} action_limits;

/* A bound owns the operands up to its end. It holds while each lies strictly between above and below. */
typedef struct {
    uint16_t action, upper;
    uint32_t end;
    float offset;
} bound;

typedef struct {
    uint16_t signal;
    float pivot, gain, above, below;
} bound_operand;

#include "xilrl_tables.h"

#if XILRL_KEEPS_REMAINDERS && defined(__ASSOCIATIVE_MATH__)
#error "Associative math removes the remainders that keep filters and integrals from stalling. Compile without it."
#endif

/* Where things stand in a state. STARTED is 1 after a step, -1 after a take-over, and otherwise 0. */
enum {
    STARTED = 0,
    LAST_ACTION = XILRL_STATE_ACTIONS,
    CARRY = XILRL_STATE_ACTIONS + XILRL_ACTION_COUNT,
    PREVIOUS = XILRL_STATE_OBSERVATIONS
};

/* A step's observations, and then their remainders if those are kept. */
#define OBSERVED_SIZE (XILRL_STATE_SIZE - XILRL_STATE_OBSERVATIONS)

typedef struct {
    float noise[XILRL_ACTION_COUNT]; /* To explore with, in standard deviations; or zeros. */
    float room[XILRL_ACTION_COUNT];  /* The most that this noise may add to each action. */
    float distribution[XILRL_OUTPUT_COUNT];
    float sampled[XILRL_ACTION_COUNT];
    float wanted[XILRL_ACTION_COUNT];
} decision;

/* ---- Arithmetic ---- */

SPECIALISED int usable(float value) { return fabsf(value) < TOO_LARGE; }

SPECIALISED int all_usable(const float *values, int count)
{
    int all = 1;
    for (int i = 0; i < count; i++) all &= usable(values[i]);
    return all;
}

/* Unlike fminf and fmaxf, this lets a NaN through to the next check. */
SPECIALISED float clamp(float value, float low, float high)
{
    const float raised = value < low ? low : value;
    return raised > high ? high : raised;
}

/* A minimax fit on [-8, 8], within 4e-7 of tanh. It is faster than tanhf, and the same with every libm. */
#define TANH_REACH 8.0f
SPECIALISED float rational_tanh(float x)
{
    const float s = x * x;
    const float p = (((1.5292445e-8f * s + 2.1939113e-5f) * s + 3.5743127e-3f) * s + 0.13446794f) * s + 1.0f;
    const float q = (((8.547688e-7f * s + 3.4157175e-4f) * s + 0.0261748f) * s + 0.46780124f) * s + 1.0f;
    return x * p / q;
}

SPECIALISED float squash(float x) { return rational_tanh(clamp(x, -TANH_REACH, TANH_REACH)); }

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

SPECIALISED float nearest(int action, float value) { return rounded_down(action, value, 0.5f); }

SPECIALISED float as_upper_limit(int action, float value) { return rounded_down(action, value, WHOLE); }

SPECIALISED float as_lower_limit(int action, float value) { return -rounded_down(action, -value, WHOLE); }

/* ---- The network ---- */

/* Every sum runs input by input, as in the minion. Sixteen at a time fill four vector registers. */
SPECIALISED void dense(const float *restrict layer, int inputs, int outputs, const float *restrict in,
                       float *restrict out)
{
    const float *const weights = layer + outputs;
    const int in_sixteens = outputs - (outputs % 16);
    for (int first = 0; first < in_sixteens; first += 16) {
        float a[4], b[4], c[4], d[4];
        for (int j = 0; j < 4; j++) {
            const float *const bias = layer + first + j;
            a[j] = bias[0], b[j] = bias[4], c[j] = bias[8], d[j] = bias[12];
        }
        for (int i = 0; i < inputs; i++) {
            const float *const row = weights + i * outputs + first;
            for (int j = 0; j < 4; j++) {
                a[j] += in[i] * row[j];
                b[j] += in[i] * row[j + 4];
                c[j] += in[i] * row[j + 8];
                d[j] += in[i] * row[j + 12];
            }
        }
        for (int j = 0; j < 4; j++) {
            float *const sum = out + first + j;
            sum[0] = a[j], sum[4] = b[j], sum[8] = c[j], sum[12] = d[j];
        }
    }
    for (int first = in_sixteens; first < outputs; first++) {
        float sum = layer[first];
        for (int i = 0; i < inputs; i++) sum += in[i] * weights[i * outputs + first];
        out[first] = sum;
    }
}

SPECIALISED void activate(uint32_t relu, int count, float *restrict sums, float *restrict neurons)
{
    if (relu) {
        for (int j = 0; j < count; j++) neurons[j] = sums[j] < 0.0f ? 0.0f : sums[j];
    } else {
        /* Compilers vectorise these loops apart, but not as one. */
        for (int j = 0; j < count; j++) sums[j] = clamp(sums[j], -TANH_REACH, TANH_REACH);
        for (int j = 0; j < count; j++) neurons[j] = rational_tanh(sums[j]);
    }
}

SPECIALISED void forward(const xilrl_parameters *policy, const float *observed, float *distribution)
{
    const float *layer = policy->weights;
    float neurons[XILRL_WIDEST];
    for (int i = 0; i < XILRL_OBSERVATION_COUNT; i++) {
        neurons[i] = excess(fetch(observed, i), policy->centre[i]) * policy->scale[i];
    }
#define HIDDEN_LAYER(inputs, outputs)                   \
    {                                                   \
        float sums[outputs];                            \
        dense(layer, inputs, outputs, neurons, sums);   \
        activate(policy->relu, outputs, sums, neurons); \
        layer += ((inputs) + 1) * (outputs);            \
    }
    XILRL_HIDDEN_LAYERS(HIDDEN_LAYER)
    dense(layer, XILRL_LAST_WIDTH, XILRL_OUTPUT_COUNT, neurons, distribution);
}

/* ---- One control step: observe, decide, limit ---- */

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
        const action_limits *const range = &ACTIONS[rule->right];
        const float last = last_action(state, (int)rule->right);
        const float room = (input > 0.0f) ? (range->high - last) : (last - range->low);
        admitted *= clamp(room / (WINDUP_BAND * (range->high - range->low)), 0.0f, 1.0f);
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
        float *const log_std = &choice->distribution[(XILRL_ACTION_COUNT - DISCRETE_COUNT) + first];
        *log_std = clamp(*log_std, -LOG_STD_LIMIT, LOG_STD_LIMIT);
        choice->sampled[i] = mean + (expf(*log_std) * choice->noise[i]);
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

SPECIALISED int decide(const xilrl_parameters *policy, const float *observed, decision *choice)
{
    forward(policy, observed, choice->distribution);
    if (!all_usable(choice->distribution, XILRL_OUTPUT_COUNT)) return 0;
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
        if (BASES[i] >= 0) {
            choice->wanted[i] += clamp(observed[BASES[i]], ACTIONS[i].low, ACTIONS[i].high);
        }
#endif
    }
    return 1;
}

/* Move the last actions towards the wanted ones. Bounds overrule the rate, a hard rate them, and the range all. */
SPECIALISED int limit(float *state, const float *observed, const float *wanted)
{
    float *const action = state + LAST_ACTION, *const carry = state + CARRY;
    const bound_operand *operand = OPERANDS;
    float before[XILRL_ACTION_COUNT];
    int sound = 1;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        const float last = before[i] = nearest(i, last_action(state, i));
        /* What rounding takes from a step goes into the next, or a slow ramp would drift. */
        const float down = carry[i] - ACTIONS[i].largest_change, up = carry[i] + ACTIONS[i].largest_change;
        sound &= usable(last) & usable(carry[i]);
        action[i] = clamp(wanted[i], last + down, last + up);
        carry[i] = clamp(wanted[i] - last, down, up) - (action[i] - last);
    }
    for (int i = 0; i < BOUND_COUNT; i++) {
        const bound *const rule = &BOUNDS[i];
        float value = rule->offset;
        int active = 1;
        for (; operand < OPERANDS + rule->end; operand++) {
            const float signal = observed[operand->signal];
            value += operand->gain * excess(fetch(observed, (int)operand->signal), operand->pivot);
            active &= (operand->above < signal) & (signal < operand->below);
        }
        sound &= usable(value);
        value = (rule->upper != 0u) ? as_upper_limit((int)rule->action, value)
                                    : as_lower_limit((int)rule->action, value);
        if (active && (rule->upper ? action[rule->action] > value : action[rule->action] < value)) {
            action[rule->action] = value;
        }
    }
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        const float change = ACTIONS[i].hard_change;
        action[i] = clamp(clamp(action[i], before[i] - change, before[i] + change), ACTIONS[i].low, ACTIONS[i].high);
    }
    return sound && all_usable(action, XILRL_ACTION_COUNT);
}

static void forget(float *state)
{
    for (int i = 0; i < XILRL_STATE_SIZE; i++) state[i] = 0.0f;
}

static void take_over(float *state, const volatile float *present)
{
    forget(state);
    state[STARTED] = -1.0f;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) state[LAST_ACTION + i] = present[i];
}

static uint32_t fall_back(float *state, float *action, uint32_t flags)
{
    forget(state);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) action[i] = ACTIONS[i].fallback;
    return flags;
}

SPECIALISED uint32_t control(const xilrl_parameters *policy, float *state, const float *measured,
                             decision *choice, float *action)
{
    /* A filter would hold a damaged value for long. The rest of a state is checked where it is used. */
    const int checked = (XILRL_KEEPS_REMAINDERS != 0) ? XILRL_STATE_SIZE : (STARTED + 1);
    float observed[OBSERVED_SIZE];
    if (!all_usable(measured, XILRL_MEASURED_COUNT)) return fall_back(state, action, XILRL_BAD_INPUT);
    observe(state, measured, observed);
    if (!all_usable(state, checked) || !decide(policy, observed, choice) ||
        !limit(state, observed, choice->wanted)) {
        return fall_back(state, action, XILRL_BAD_RESULT);
    }
    state[STARTED] = 1.0f;
    for (int i = 0; i < OBSERVED_SIZE; i++) state[PREVIOUS + i] = observed[i];
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) action[i] = state[LAST_ACTION + i];
    return 0u;
}

#if !XILRL_TRAINABLE

/* ---- The frozen controller ---- */

void xilrl_take_over(float state[XILRL_STATE_SIZE], const float present[XILRL_ACTION_COUNT])
{
    take_over(state, present);
}

void xilrl_reset(float state[XILRL_STATE_SIZE]) { forget(state); }

uint32_t xilrl_step(float state[XILRL_STATE_SIZE], const float measured[XILRL_MEASURED_COUNT],
                    float action[XILRL_ACTION_COUNT])
{
    decision choice;
    return control(&PARAMETERS, state, measured, &choice, action);
}

#else

/* ---- The trainable block: calibration ---- */

/* C99's way of asserting at compile time. */
typedef char a_bank_is_only_words[sizeof(((xilrl_bank *)0)->content) == 4 * XILRL_CALIBRATION_WORDS ? 1 : -1];
typedef char an_episode_needs_two_rows[XILRL_CAPACITY >= 2 ? 1 : -1];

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
    for (int i = 0; i < XILRL_CALIBRATION_WORDS - 1; i++) {
        crc ^= bank->words[i];
        for (int nibble = 0; nibble < 8; nibble++) crc = (crc >> 4) ^ NIBBLES[crc & 15u];
    }
    if ((crc ^ 0xFFFFFFFFu) != bank->content.checksum) return XILRL_BAD_CHECKSUM;
    return bank->content.layout == XILRL_LAYOUT ? XILRL_ACCEPTED : XILRL_BAD_LAYOUT;
}

/* Copy first and check the copy: the host may write again between a check and a copy. */
static void load(xilrl_block *block)
{
    const uint32_t spare = !block->internal.active;
    xilrl_bank *const bank = &block->internal.banks[spare];
    uint32_t result;
    for (int i = 0; i < XILRL_CALIBRATION_WORDS; i++) bank->words[i] = block->calibration[i];
    result = examine(bank);
    if (result == XILRL_ACCEPTED) {
        block->internal.active = spare;
        block->policy_hash[0] = bank->content.policy_hash[0];
        block->policy_hash[1] = bank->content.policy_hash[1];
        if (block->phase == XILRL_RUNNING) block->swap_row = block->rows;
    }
    block->load_result = result;
}

static const xilrl_bank *active_bank(const xilrl_block *block)
{
    return &block->internal.banks[block->internal.active != 0u];
}

/* ---- The trainable block: episodes ---- */

/* Draw `number` of a seed's stream: SplitMix64's mixing, then Box and Muller's transform. */
static float standard_normal(uint32_t seed, uint32_t number)
{
    uint64_t bits = ((((uint64_t)seed << 32) | number) + 1u) * UINT64_C(0x9E3779B97F4A7C15);
    float radial, angular;
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
    bits ^= bits >> 31;
    radial = (float)((uint32_t)(bits >> 40) + 1u) / 16777216.0f; /* In (0, 1], so its logarithm is finite. */
    angular = (float)((uint32_t)bits & 0xFFFFFFu) / 16777216.0f;
    return sqrtf(-2.0f * logf(radial)) * cosf(6.2831853f * angular);
}

/* Returns whether the limits are sound, and one step can bring the actuators within them. */
static int take_limits(xilrl_block *block)
{
    const float smoothing = block->internal.smoothing = block->smoothing;
    int sound = (smoothing >= 0.0f) & (smoothing < 1.0f);
    take_over(block->internal.state, block->present);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        const float low = as_lower_limit(i, block->low[i]);
        const float high = as_upper_limit(i, block->high[i]);
        const float change = as_upper_limit(i, block->largest_change[i]);
        const xilrl_guard guard = {low, high, change, block->explore_std[i]};
        const float present = nearest(i, block->internal.state[LAST_ACTION + i]);
        sound &= usable(present) & (guard.low <= guard.high);
        sound &= (guard.low - guard.largest_change <= present) & (present <= guard.high + guard.largest_change);
        sound &= (guard.largest_change > 0.0f) & (guard.explore >= 0.0f) & usable(guard.explore);
        block->internal.guards[i] = guard;
        block->internal.noise[i] = 0.0f;
    }
    return sound;
}

static void start(xilrl_block *block)
{
    /* After a refused load, the host would take the old policy's episode for the new one's. */
    const int ready = block->load_result == XILRL_ACCEPTED && examine(active_bank(block)) == XILRL_ACCEPTED;
    const int guarded = take_limits(block);
    block->internal.seed = block->seed;
    block->internal.explore = block->explore;
    block->internal.max_steps = block->max_steps;
    block->rows = 0u;
    block->rows_fetched = 0u;
    block->swap_row = 0u;
    block->phase = !ready ? XILRL_REFUSED : guarded ? XILRL_RUNNING : XILRL_OUT_OF_LIMITS;
}

static volatile float *append(volatile float *row, const float *values, int count)
{
    for (int i = 0; i < count; i++) row[i] = values[i];
    return row + count;
}

static void record(xilrl_block *block, const float *measured, const float *rewards, const decision *choice,
                   const float *action)
{
    const uint32_t number = block->rows;
    volatile float *row = block->experience[number % XILRL_CAPACITY];
    row = append(row, measured, XILRL_MEASURED_COUNT);
    row = append(row, rewards, XILRL_REWARD_COUNT);
    row = append(row, choice->noise, XILRL_ACTION_COUNT);
    row = append(row, choice->distribution, XILRL_OUTPUT_COUNT);
    row = append(row, choice->sampled, XILRL_ACTION_COUNT);
    row = append(row, choice->wanted, XILRL_ACTION_COUNT);
    row = append(row, action, XILRL_ACTION_COUNT);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) row[i] = block->present[i];
    block->rows = number + 1u;
}

/* An episode that ends does so on a row of its own, for which there must still be room. */
static uint32_t next_phase(const xilrl_block *block, int stop)
{
    const uint32_t rows = block->rows;
    if (stop) return XILRL_STOPPED;
    if (rows >= block->internal.max_steps) return XILRL_FINISHED;
    return rows - block->rows_fetched >= XILRL_CAPACITY - 1u ? XILRL_BUFFER_FULL : XILRL_RUNNING;
}

/* A first-order filter that keeps the variance. */
static void draw_noise(xilrl_block *block, decision *choice)
{
    const float kept = block->internal.smoothing, added = sqrtf(1.0f - kept * kept);
    for (uint32_t i = 0; i < XILRL_ACTION_COUNT; i++) {
        float *const noise = &block->internal.noise[i];
        *noise = kept * *noise + added * standard_normal(block->internal.seed, block->rows * XILRL_ACTION_COUNT + i);
        choice->noise[i] = clamp(*noise, -LARGEST_NOISE, LARGEST_NOISE);
        choice->room[i] = block->internal.guards[i].explore * fabsf(choice->noise[i]);
    }
}

/* A control step, and then the rig's limits. */
static uint32_t guarded_control(xilrl_block *block, const float *measured, decision *choice, float *action)
{
    float *const state = block->internal.state, last[XILRL_ACTION_COUNT];
    uint32_t flags;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        last[i] = nearest(i, state[LAST_ACTION + i]);
    }
    flags = control(&active_bank(block)->content.parameters, state, measured, choice, action);
    for (int i = 0; !flags && i < XILRL_ACTION_COUNT; i++) {
        const xilrl_guard *const guard = &block->internal.guards[i];
        const float reachable = clamp(action[i], last[i] - guard->largest_change, last[i] + guard->largest_change);
        state[LAST_ACTION + i] = action[i] = clamp(reachable, guard->low, guard->high);
    }
    return flags;
}

static uint32_t run(xilrl_block *block, int stop, const float *measured, const float *rewards, float *action)
{
    static const decision NO_DECISION = {{0.0f}, {0.0f}, {0.0f}, {0.0f}, {0.0f}};
    decision choice = NO_DECISION;
    uint32_t phase = next_phase(block, stop), flags = 0u;
    if (phase == XILRL_RUNNING) {
        if (block->internal.explore) draw_noise(block, &choice);
        flags = guarded_control(block, measured, &choice, action);
        if (flags) phase = XILRL_FAULT;
    }
    if (phase != XILRL_RUNNING) {
        choice = NO_DECISION;
        flags = fall_back(block->internal.state, action, flags | XILRL_IDLE);
    }
    record(block, measured, rewards, &choice, action);
    block->phase = phase;
    return flags;
}

static int bases_plausible(const xilrl_block *block, const float *measured)
{
    int all = 1;
#if CORRECTED_COUNT > 0
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        for (int j = 0; j < XILRL_MEASURED_COUNT; j++) {
            if ((int)MEASURED_INDEX[j] == BASES[i]) {
                all &= (block->base_low[i] <= measured[j]) & (measured[j] <= block->base_high[i]);
            }
        }
    }
#else
    (void)block;
    (void)measured;
#endif
    return all;
}

void xilrl_block_init(xilrl_block *block)
{
    volatile unsigned char *const bytes = (volatile unsigned char *)block;
    for (size_t i = 0; i < offsetof(xilrl_block, experience); i++) bytes[i] = 0u;
    block->layout = XILRL_LAYOUT;
    block->capacity = XILRL_CAPACITY;
    block->flags = XILRL_IDLE;
    block->smoothing = SMOOTHING;
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) {
        block->present[i] = ACTIONS[i].fallback;
        block->low[i] = ACTIONS[i].low;
        block->high[i] = ACTIONS[i].high;
        block->largest_change[i] = TOO_LARGE;
        block->explore_std[i] = RIG_SHARE * (ACTIONS[i].high - ACTIONS[i].low);
        block->base_low[i] = -TOO_LARGE;
        block->base_high[i] = TOO_LARGE;
    }
    for (int i = 0; i < XILRL_ADDITION_WORDS; i++) block->additions[i] = ADDITIONS[i];
    for (int i = 0; i < XILRL_CALIBRATION_WORDS; i++) block->calibration[i] = FIRST_CALIBRATION[i];
    load(block);
}

uint32_t xilrl_block_step(xilrl_block *block, const float measured[XILRL_MEASURED_COUNT],
                          const float *rewards, float action[XILRL_ACTION_COUNT])
{
    /* In this order, a load that was requested before an episode is never seen after it. */
    const uint32_t episode_request = block->episode_request;
    const uint32_t load_request = block->load_request;
    const int sound = all_usable(measured, XILRL_MEASURED_COUNT) && all_usable(rewards, XILRL_REWARD_COUNT) &&
                      bases_plausible(block, measured);
    uint32_t flags;
    if (load_request != block->load_done) {
        load(block);
        block->load_done = load_request;
    }
    if (episode_request != 0u && episode_request != block->episode) {
        start(block);
        block->episode = episode_request;
    }
    if (block->phase == XILRL_RUNNING && sound) {
        flags = run(block, episode_request == 0u, measured, rewards, action);
    } else {
        if (block->phase == XILRL_RUNNING) block->phase = XILRL_FAULT;
        flags = fall_back(block->internal.state, action, sound ? XILRL_IDLE : XILRL_IDLE | XILRL_BAD_INPUT);
    }
    append(block->measured, measured, XILRL_MEASURED_COUNT);
    append(block->action, action, XILRL_ACTION_COUNT);
    block->flags = flags;
    block->ticks = block->ticks + 1u;
    return flags;
}

#endif

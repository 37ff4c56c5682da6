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
    int16_t target;
    operation kind;
    int16_t left;
    int16_t right; /* The subtrahend of a difference, or the action that holds an integral, or -1. */
#if XILRL_KEEPS_REMAINDERS
    float gain;    /* The sign in gain * left + constant; the share of the way that a filter goes; the sample time. */
    pair constant; /* That constant, or an integral's limit. */
#endif
#if USES_INTEGRAL
    float low; /* The ends that the action which holds an integral can reach. */
    float high;
#endif
} derivation;

#if DISCRETE_COUNT > 0
/* Where an action's mean or its logits stand among the network's outputs. A continuous action has 0 levels. */
typedef struct {
    int32_t first;
    int32_t levels;
} head;
#endif

#if CORRECTED_COUNT > 0
/* The observation that an action corrects, or -1, and the range within which it counts. */
typedef struct {
    int16_t signal;
    float low;
    float high;
} base_signal;
#endif

typedef struct {
    float low;
    float high;
    float middle;
    float half_range;
    float largest_change;
    float hard_change;
    float fallback;
} action_limits;

/* A bound owns the operands up to its end. It holds while each lies strictly between above and below. */
typedef struct {
    int16_t action;
    bool upper;
    int32_t end;
    float offset;
} bound;

typedef struct {
    int16_t signal;
    float pivot;
    float gain;
    float above;
    float below;
} bound_operand;

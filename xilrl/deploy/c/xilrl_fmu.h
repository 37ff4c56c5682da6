/* What FMI 2.0 and 3.0 share: the model's state, its variables and its steps. Errors come back as text, or NULL. */
#include <stddef.h>
#include <string.h>

#include "xilrl_wrapper.h"

#define TICK_S (XILRL_SAMPLE_TIME_S / XILRL_TICKS)

/* A tick this close to the end of a step, in ticks, belongs to the next step. */
#define TIME_SLACK 1e-4

typedef struct {
    xilrl_wrapper wrapper;
    double start_time, time, ticks;
} snapshot;

typedef enum { AS_REAL, AS_WORD, AS_INTEGER, AS_BOOLEAN } fmi_type;

typedef struct {
    fmi_type type;
    uint32_t reference, count; /* FMI 2.0 has no arrays, so there each element takes the next reference. */
    size_t offset;
    int is_float, is_output;
    double start; /* 0 leaves what xilrl_wrapper_init has set. */
} variable;

static const variable VARIABLES[] = {XILRL_FMU_VARIABLES};

#define VARIABLES_END (VARIABLES + sizeof(VARIABLES) / sizeof(variable))

static double fetch(const snapshot *model, const variable *which, uint32_t element)
{
    const void *const first = (const char *)&model->wrapper + which->offset;
    return which->is_float ? (double)((const float *)first)[element] : (double)((const uint32_t *)first)[element];
}

static void put(snapshot *model, const variable *which, uint32_t element, double value)
{
    void *const first = (char *)&model->wrapper + which->offset;
    if (which->is_float) {
        ((float *)first)[element] = (float)value;
    } else {
        ((uint32_t *)first)[element] = (uint32_t)value;
    }
}

static const char *assign(snapshot *model, const variable *which, uint32_t element, double value)
{
    if (which->is_output) return "An output cannot be set.";
    if (!which->is_float && !(value >= 0.0 && value <= 4294967295.0 && value == (double)(uint32_t)value)) {
        return "This variable takes whole numbers from 0 to 4294967295.";
    }
    put(model, which, element, value);
    return NULL;
}

static void restart(snapshot *model)
{
    model->start_time = model->time = model->ticks = 0.0;
    xilrl_wrapper_init(&model->wrapper);
    for (const variable *which = VARIABLES; which < VARIABLES_END; which++) {
        if (which->start != 0.0) put(model, which, 0u, which->start);
    }
}

/* Runs each tick from `time` up to, but without, `time + size`. */
static const char *advance(snapshot *model, double time, double size)
{
    const double begin = (time - model->start_time) / TICK_S, end = begin + size / TICK_S;
    if (!(size >= 0.0 && end - begin < 1e9)) return "The step size is out of range.";
    if (!(begin > model->ticks - 1.5 && begin < model->ticks + 0.5)) {
        return "The step does not start where the last one ended.";
    }
    for (; model->ticks < end - TIME_SLACK; model->ticks += 1.0) xilrl_wrapper_tick(&model->wrapper);
    model->time = time + size;
    return NULL;
}

static const char *check_token(const char *token)
{
    const int fits = token && strcmp(token, XILRL_POLICY_HASH) == 0;
    return fits ? NULL : "The model description belongs to another policy than this binary.";
}

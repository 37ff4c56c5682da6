/* The frozen RL block behind FMI 2.0 for Co-Simulation.
 *
 * Real references count through the measured signals, the actions and the actuators' present values. Integer 0 holds
 * the block's flags, and Boolean 0 asks for a take-over.
 */

/* The standard wants prefixed names from sources, and plain ones from a shared library. */
#if !defined(DISABLE_PREFIX) && !defined(FMI2_FUNCTION_PREFIX)
#define FMI2_FUNCTION_PREFIX xilrl_policy_
#endif
#include "fmi2Functions.h"

#include <string.h>

#include "xilrl_block.h"

#define FIRST_PRESENT (XILRL_MEASURED_COUNT + XILRL_ACTION_COUNT)
#define REAL_COUNT (FIRST_PRESENT + XILRL_ACTION_COUNT)

/* A sample this close to the end of a step, in sample times, belongs to the next step. */
#define TIME_SLACK 1e-4

typedef struct {
    fmi2Real reals[REAL_COUNT];
    fmi2Integer flags;
    fmi2Boolean take_over;
    float state[XILRL_STATE_SIZE];
    double start_time, samples;
} snapshot;

typedef struct {
    snapshot now;
    fmi2CallbackFunctions callbacks;
    char name[];
} instance;

static const snapshot AT_START = {
    .reals = {
#include "xilrl_starts.h"
    },
};

static fmi2Status refuse(fmi2Component c, const char *reason)
{
    const instance *const self = c;
    if (self && self->callbacks.logger) {
        self->callbacks.logger(self->callbacks.componentEnvironment, self->name, fmi2Error,
                               "logStatusError", "%s", reason);
    }
    return fmi2Error;
}

static snapshot *now(fmi2Component c) { return &((instance *)c)->now; }

static fmi2Status exists(fmi2Component c) { return c ? fmi2OK : fmi2Error; }

/* ---- Life cycle ---- */

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }

const char *fmi2GetVersion(void) { return fmi2Version; }

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible, fmi2Boolean log)
{
    instance *self;
    (void)resources, (void)visible, (void)log;
    if (!name || !callbacks || !callbacks->allocateMemory || !callbacks->freeMemory) return NULL;
    self = callbacks->allocateMemory(1, sizeof(instance) + strlen(name) + 1);
    if (!self) return NULL;
    self->now = AT_START;
    self->callbacks = *callbacks;
    memcpy(self->name, name, strlen(name) + 1);
    if (type != fmi2CoSimulation) {
        refuse(self, "This FMU offers only co-simulation.");
    } else if (!guid || strcmp(guid, XILRL_POLICY_HASH) != 0) {
        refuse(self, "The model description belongs to another policy than this binary.");
    } else {
        return self;
    }
    callbacks->freeMemory(self);
    return NULL;
}

void fmi2FreeInstance(fmi2Component c)
{
    if (c) ((instance *)c)->callbacks.freeMemory(c);
}

fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean log, size_t count, const fmi2String categories[])
{
    (void)log, (void)count, (void)categories;
    return exists(c);
}

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance, fmi2Real start,
                               fmi2Boolean has_stop, fmi2Real stop)
{
    (void)has_tolerance, (void)tolerance, (void)has_stop, (void)stop;
    if (c) now(c)->start_time = start;
    return exists(c);
}

fmi2Status fmi2EnterInitializationMode(fmi2Component c) { return exists(c); }

fmi2Status fmi2ExitInitializationMode(fmi2Component c) { return exists(c); }

fmi2Status fmi2Terminate(fmi2Component c) { return exists(c); }

fmi2Status fmi2Reset(fmi2Component c)
{
    if (c) *now(c) = AT_START;
    return exists(c);
}

/* ---- Stepping ---- */

static void sample(snapshot *s)
{
    float measured[XILRL_MEASURED_COUNT], present[XILRL_ACTION_COUNT], action[XILRL_ACTION_COUNT];
    for (int i = 0; i < XILRL_MEASURED_COUNT; i++) measured[i] = (float)s->reals[i];
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) present[i] = (float)s->reals[FIRST_PRESENT + i];
    if (s->take_over) xilrl_take_over(s->state, present);
    s->flags = (fmi2Integer)xilrl_step(s->state, measured, action);
    for (int i = 0; i < XILRL_ACTION_COUNT; i++) s->reals[XILRL_MEASURED_COUNT + i] = action[i];
    s->samples += 1.0;
}

/* The block runs at each of its sample times from `time` up to, but without, `time + size`. */
fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real size, fmi2Boolean final)
{
    double begin, end;
    (void)final;
    if (!c) return fmi2Error;
    begin = (time - now(c)->start_time) / XILRL_SAMPLE_TIME_S;
    end = begin + size / XILRL_SAMPLE_TIME_S;
    if (!(size >= 0.0 && end - begin < 1e9)) return refuse(c, "The step size is out of range.");
    if (!(begin > now(c)->samples - 1.5 && begin < now(c)->samples + 0.5)) {
        return refuse(c, "The step does not start where the last one ended.");
    }
    while (now(c)->samples < end - TIME_SLACK) sample(now(c));
    return fmi2OK;
}

/* ---- Variables ---- */

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference references[], size_t count,
                       fmi2Real values[])
{
    for (size_t i = 0; c && i < count; i++) {
        if (references[i] >= REAL_COUNT) return refuse(c, "There is no Real with this value reference.");
        values[i] = now(c)->reals[references[i]];
    }
    return exists(c);
}

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference references[], size_t count,
                       const fmi2Real values[])
{
    for (size_t i = 0; c && i < count; i++) {
        if (references[i] >= REAL_COUNT) return refuse(c, "There is no Real with this value reference.");
        if (references[i] >= XILRL_MEASURED_COUNT && references[i] < FIRST_PRESENT) {
            return refuse(c, "An action cannot be set.");
        }
        now(c)->reals[references[i]] = values[i];
    }
    return exists(c);
}

fmi2Status fmi2GetInteger(fmi2Component c, const fmi2ValueReference references[], size_t count,
                          fmi2Integer values[])
{
    for (size_t i = 0; c && i < count; i++) {
        if (references[i] != 0) return refuse(c, "There is no Integer with this value reference.");
        values[i] = now(c)->flags;
    }
    return exists(c);
}

fmi2Status fmi2GetBoolean(fmi2Component c, const fmi2ValueReference references[], size_t count,
                          fmi2Boolean values[])
{
    for (size_t i = 0; c && i < count; i++) {
        if (references[i] != 0) return refuse(c, "There is no Boolean with this value reference.");
        values[i] = now(c)->take_over;
    }
    return exists(c);
}

fmi2Status fmi2SetBoolean(fmi2Component c, const fmi2ValueReference references[], size_t count,
                          const fmi2Boolean values[])
{
    for (size_t i = 0; c && i < count; i++) {
        if (references[i] != 0) return refuse(c, "There is no Boolean with this value reference.");
        now(c)->take_over = values[i];
    }
    return exists(c);
}

#define NO_SUCH_VARIABLES(function, type)                                                                  \
    fmi2Status function(fmi2Component c, const fmi2ValueReference references[], size_t count, type values[]) \
    {                                                                                                      \
        (void)references, (void)values;                                                                    \
        return count ? refuse(c, #function " applies to no variable of this FMU.") : exists(c);            \
    }

NO_SUCH_VARIABLES(fmi2SetInteger, const fmi2Integer)
NO_SUCH_VARIABLES(fmi2GetString, fmi2String)
NO_SUCH_VARIABLES(fmi2SetString, const fmi2String)

/* ---- Saved states, for masters that repeat a step ---- */

static fmi2Status save(fmi2Component c, const void *source, fmi2FMUstate *state)
{
    if (!c || !source || !state) return refuse(c, "The state is missing.");
    if (!*state) *state = ((instance *)c)->callbacks.allocateMemory(1, sizeof(snapshot));
    if (!*state) return refuse(c, "There is no memory for the state.");
    memcpy(*state, source, sizeof(snapshot));
    return fmi2OK;
}

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state) { return save(c, c ? now(c) : NULL, state); }

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state)
{
    if (!c || !state) return refuse(c, "The state is missing.");
    *now(c) = *(const snapshot *)state;
    return fmi2OK;
}

fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state)
{
    if (c && state) {
        ((instance *)c)->callbacks.freeMemory(*state);
        *state = NULL;
    }
    return exists(c);
}

fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate state, size_t *size)
{
    (void)state;
    *size = sizeof(snapshot);
    return exists(c);
}

fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[], size_t size)
{
    if (!state || size < sizeof(snapshot)) return refuse(c, "There is no state, or no room for it.");
    memcpy(bytes, state, sizeof(snapshot));
    return exists(c);
}

fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state)
{
    return size == sizeof(snapshot) ? save(c, bytes, state) : refuse(c, "The state belongs to another FMU.");
}

/* ---- What the model description does not offer. Importers still expect the symbols. ---- */

fmi2Status fmi2GetDirectionalDerivative(fmi2Component c, const fmi2ValueReference unknowns[],
                                        size_t unknown_count, const fmi2ValueReference knowns[],
                                        size_t known_count, const fmi2Real seed[], fmi2Real result[])
{
    (void)unknowns, (void)unknown_count, (void)knowns, (void)known_count, (void)seed, (void)result;
    return refuse(c, "This FMU has no directional derivatives.");
}

#define NO_TIME_DERIVATIVES(function, type)                                                   \
    fmi2Status function(fmi2Component c, const fmi2ValueReference references[], size_t count, \
                        const fmi2Integer orders[], type values[])                            \
    {                                                                                         \
        (void)references, (void)orders, (void)values;                                         \
        return count ? refuse(c, "This FMU holds its signals between samples.") : exists(c);  \
    }

NO_TIME_DERIVATIVES(fmi2SetRealInputDerivatives, const fmi2Real)
NO_TIME_DERIVATIVES(fmi2GetRealOutputDerivatives, fmi2Real)

fmi2Status fmi2CancelStep(fmi2Component c) { return refuse(c, "No step of this FMU runs asynchronously."); }

/* Discard is the standard's answer where a status is not available. */
#define NO_STATUS(function, type)                                                \
    fmi2Status function(fmi2Component c, const fmi2StatusKind kind, type *value) \
    {                                                                            \
        (void)kind, (void)value;                                                 \
        return c ? fmi2Discard : fmi2Error;                                      \
    }

NO_STATUS(fmi2GetStatus, fmi2Status)
NO_STATUS(fmi2GetRealStatus, fmi2Real)
NO_STATUS(fmi2GetIntegerStatus, fmi2Integer)
NO_STATUS(fmi2GetBooleanStatus, fmi2Boolean)
NO_STATUS(fmi2GetStringStatus, fmi2String)

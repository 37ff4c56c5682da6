/* The controller behind FMI 2.0 for Co-Simulation. */
#include "xilrl_model.h"

/* The standard wants prefixed names from sources, and plain ones from a shared library. */
#if !defined(DISABLE_PREFIX) && !defined(FMI2_FUNCTION_PREFIX)
#define FMI2_FUNCTION_PREFIX XILRL_FMU_PREFIX
#endif
#include "fmi2Functions.h"

#include "xilrl_fmu.h"

typedef struct {
    snapshot now;
    fmi2CallbackFunctions callbacks;
    char name[];
} instance;

static fmi2Status refuse(fmi2Component c, const char *reason)
{
    const instance *const self = c;
    if (self && self->callbacks.logger) {
        self->callbacks.logger(self->callbacks.componentEnvironment, self->name, fmi2Error,
                               "logStatusError", "%s", reason);
    }
    return fmi2Error;
}

static fmi2Status unless(fmi2Component c, const char *problem) { return problem ? refuse(c, problem) : fmi2OK; }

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
    restart(&self->now);
    self->callbacks = *callbacks;
    memcpy(self->name, name, strlen(name) + 1);
    if (unless(self, type == fmi2CoSimulation ? check_token(guid) : "This FMU offers only co-simulation.") == fmi2OK) {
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
    if (c) restart(now(c));
    return exists(c);
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real size, fmi2Boolean final)
{
    (void)final;
    return c ? unless(c, advance(now(c), time, size)) : fmi2Error;
}

/* ---- Variables ---- */

static const variable *find(fmi2Component c, fmi_type type, fmi2ValueReference reference)
{
    for (const variable *which = VARIABLES; c && which < VARIABLES_END; which++) {
        if (which->type == type && reference - which->reference < which->count) return which;
    }
    refuse(c, "There is no variable of this type with this value reference.");
    return NULL;
}

#define ACCESS(Type, type, as_number)                                                                  \
    fmi2Status fmi2Get##Type(fmi2Component c, const fmi2ValueReference references[], size_t count,     \
                             fmi2##Type values[])                                                      \
    {                                                                                                  \
        for (size_t i = 0; i < count; i++) {                                                           \
            const variable *const which = find(c, type, references[i]);                                \
            if (!which) return fmi2Error;                                                              \
            values[i] = (fmi2##Type)fetch(now(c), which, references[i] - which->reference);            \
        }                                                                                              \
        return exists(c);                                                                              \
    }                                                                                                  \
    fmi2Status fmi2Set##Type(fmi2Component c, const fmi2ValueReference references[], size_t count,     \
                             const fmi2##Type values[])                                                \
    {                                                                                                  \
        for (size_t i = 0; i < count; i++) {                                                           \
            const variable *const which = find(c, type, references[i]);                                \
            const double value = as_number values[i];                                                  \
            if (!which || unless(c, assign(now(c), which, references[i] - which->reference, value))) { \
                return fmi2Error;                                                                      \
            }                                                                                          \
        }                                                                                              \
        return exists(c);                                                                              \
    }

ACCESS(Real, AS_REAL, +)
ACCESS(Integer, AS_INTEGER, +)
ACCESS(Boolean, AS_BOOLEAN, !!)

#define NO_SUCH_VARIABLES(function, type)                                                                  \
    fmi2Status function(fmi2Component c, const fmi2ValueReference references[], size_t count, type values[]) \
    {                                                                                                      \
        (void)references, (void)values;                                                                    \
        return count ? refuse(c, #function " applies to no variable of this FMU.") : exists(c);            \
    }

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

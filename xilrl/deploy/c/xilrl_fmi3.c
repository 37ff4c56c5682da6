/* The controller behind FMI 3.0 for Co-Simulation. */
#include "xilrl_model.h"

/* The standard wants prefixed names from sources. FMI3_OVERRIDE_FUNCTION_PREFIX gives a shared library plain ones. */
#ifndef FMI3_FUNCTION_PREFIX
#define FMI3_FUNCTION_PREFIX XILRL_FMU_PREFIX
#endif
#include "fmi3Functions.h"

#include <stdlib.h>

#include "xilrl_fmu.h"

/* The standard fixes the parameters of many functions that have no use for them. */
#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#elif defined(_MSC_VER)
#pragma warning(disable : 4100)
#endif

#define TIME_REFERENCE 0u

typedef struct {
    snapshot now;
    fmi3InstanceEnvironment environment;
    fmi3LogMessageCallback log;
} instance;

static fmi3Status refuse(fmi3Instance c, const char *reason)
{
    const instance *const self = c;
    if (self && self->log) self->log(self->environment, fmi3Error, "logStatusError", reason);
    return fmi3Error;
}

static fmi3Status unless(fmi3Instance c, const char *problem) { return problem ? refuse(c, problem) : fmi3OK; }

static snapshot *now(fmi3Instance c) { return &((instance *)c)->now; }

static fmi3Status exists(fmi3Instance c) { return c ? fmi3OK : fmi3Error; }

/* ---- Life cycle ---- */

const char *fmi3GetVersion(void) { return fmi3Version; }

fmi3Instance fmi3InstantiateCoSimulation(fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible,
                                         fmi3Boolean logging, fmi3Boolean event_mode, fmi3Boolean early_return,
                                         const fmi3ValueReference intermediates[], size_t intermediate_count,
                                         fmi3InstanceEnvironment environment, fmi3LogMessageCallback log,
                                         fmi3IntermediateUpdateCallback update)
{
    instance *const self = calloc(1, sizeof(instance));
    if (!self) return NULL;
    restart(&self->now);
    self->environment = environment;
    self->log = log;
    if (unless(self, event_mode ? "This FMU has no event mode." : check_token(token)) == fmi3OK) return self;
    free(self);
    return NULL;
}

void fmi3FreeInstance(fmi3Instance c) { free(c); }

fmi3Status fmi3SetDebugLogging(fmi3Instance c, fmi3Boolean logging, size_t count, const fmi3String categories[])
{
    return exists(c);
}

fmi3Status fmi3EnterInitializationMode(fmi3Instance c, fmi3Boolean has_tolerance, fmi3Float64 tolerance,
                                       fmi3Float64 start, fmi3Boolean has_stop, fmi3Float64 stop)
{
    if (c) now(c)->start_time = now(c)->time = start;
    return exists(c);
}

fmi3Status fmi3ExitInitializationMode(fmi3Instance c) { return exists(c); }

fmi3Status fmi3Terminate(fmi3Instance c) { return exists(c); }

fmi3Status fmi3Reset(fmi3Instance c)
{
    if (c) restart(now(c));
    return exists(c);
}

fmi3Status fmi3DoStep(fmi3Instance c, fmi3Float64 time, fmi3Float64 size, fmi3Boolean final, fmi3Boolean *event,
                      fmi3Boolean *terminate, fmi3Boolean *early, fmi3Float64 *reached)
{
    if (!c || unless(c, advance(now(c), time, size))) return fmi3Error;
    *event = *terminate = *early = fmi3False;
    *reached = now(c)->time;
    return fmi3OK;
}

/* ---- Variables. An array's values follow each other, row by row. ---- */

static const variable *find(fmi3Instance c, fmi_type type, fmi3ValueReference reference, size_t room)
{
    for (const variable *which = VARIABLES; c && which < VARIABLES_END; which++) {
        if (which->type == type && which->reference == reference && which->count <= room) return which;
    }
    refuse(c, "There is no variable of this type with this value reference, or it has more values.");
    return NULL;
}

#define ACCESS(Type, type)                                                                           \
    fmi3Status fmi3Get##Type(fmi3Instance c, const fmi3ValueReference references[], size_t count,    \
                             fmi3##Type values[], size_t room)                                       \
    {                                                                                                \
        size_t done = 0;                                                                             \
        for (size_t i = 0; c && i < count; i++) {                                                    \
            if (type == AS_REAL && references[i] == TIME_REFERENCE && done < room) {                 \
                values[done++] = (fmi3##Type)now(c)->time;                                           \
            } else {                                                                                 \
                const variable *const which = find(c, type, references[i], room - done);             \
                if (!which) return fmi3Error;                                                        \
                for (uint32_t j = 0; j < which->count; j++) {                                        \
                    const double value = fetch(now(c), which, j);                                    \
                    values[done++] = (fmi3##Type)value;                                              \
                }                                                                                    \
            }                                                                                        \
        }                                                                                            \
        return exists(c);                                                                            \
    }                                                                                                \
    fmi3Status fmi3Set##Type(fmi3Instance c, const fmi3ValueReference references[], size_t count,    \
                             const fmi3##Type values[], size_t given)                                \
    {                                                                                                \
        size_t done = 0;                                                                             \
        for (size_t i = 0; i < count; i++) {                                                         \
            const variable *const which = find(c, type, references[i], given - done);                \
            if (!which) return fmi3Error;                                                            \
            for (uint32_t j = 0; j < which->count; j++) {                                            \
                if (unless(c, assign(now(c), which, j, (double)values[done++]))) return fmi3Error;   \
            }                                                                                        \
        }                                                                                            \
        return exists(c);                                                                            \
    }

ACCESS(Float64, AS_REAL)
ACCESS(UInt32, AS_WORD)
ACCESS(Int32, AS_INTEGER)
ACCESS(Boolean, AS_BOOLEAN)

#define NO_SUCH_VARIABLES(function, ...)                                                                   \
    fmi3Status function(fmi3Instance c, const fmi3ValueReference references[], size_t count, __VA_ARGS__)  \
    {                                                                                                      \
        return count ? refuse(c, #function " applies to no variable of this FMU.") : exists(c);            \
    }
#define NO_SUCH_TYPE(Type)                                             \
    NO_SUCH_VARIABLES(fmi3Get##Type, fmi3##Type values[], size_t room) \
    NO_SUCH_VARIABLES(fmi3Set##Type, const fmi3##Type values[], size_t given)

NO_SUCH_TYPE(Float32)
NO_SUCH_TYPE(Int8)
NO_SUCH_TYPE(UInt8)
NO_SUCH_TYPE(Int16)
NO_SUCH_TYPE(UInt16)
NO_SUCH_TYPE(Int64)
NO_SUCH_TYPE(UInt64)
NO_SUCH_TYPE(String)
NO_SUCH_VARIABLES(fmi3GetBinary, size_t sizes[], fmi3Binary values[], size_t room)
NO_SUCH_VARIABLES(fmi3SetBinary, const size_t sizes[], const fmi3Binary values[], size_t given)
NO_SUCH_VARIABLES(fmi3GetClock, fmi3Clock values[])
NO_SUCH_VARIABLES(fmi3SetClock, const fmi3Clock values[])
NO_SUCH_VARIABLES(fmi3GetIntervalDecimal, fmi3Float64 intervals[], fmi3IntervalQualifier qualifiers[])
NO_SUCH_VARIABLES(fmi3GetIntervalFraction, fmi3UInt64 counters[], fmi3UInt64 units[], fmi3IntervalQualifier qualifiers[])
NO_SUCH_VARIABLES(fmi3GetShiftDecimal, fmi3Float64 shifts[])
NO_SUCH_VARIABLES(fmi3GetShiftFraction, fmi3UInt64 counters[], fmi3UInt64 units[])
NO_SUCH_VARIABLES(fmi3SetIntervalDecimal, const fmi3Float64 intervals[])
NO_SUCH_VARIABLES(fmi3SetIntervalFraction, const fmi3UInt64 counters[], const fmi3UInt64 units[])
NO_SUCH_VARIABLES(fmi3SetShiftDecimal, const fmi3Float64 shifts[])
NO_SUCH_VARIABLES(fmi3SetShiftFraction, const fmi3UInt64 counters[], const fmi3UInt64 units[])
NO_SUCH_VARIABLES(fmi3GetOutputDerivatives, const fmi3Int32 orders[], fmi3Float64 values[], size_t room)

/* ---- Saved states, for masters that repeat a step ---- */

static fmi3Status save(fmi3Instance c, const void *source, fmi3FMUState *state)
{
    if (!c || !source || !state) return refuse(c, "The state is missing.");
    if (!*state) *state = calloc(1, sizeof(snapshot));
    if (!*state) return refuse(c, "There is no memory for the state.");
    memcpy(*state, source, sizeof(snapshot));
    return fmi3OK;
}

fmi3Status fmi3GetFMUState(fmi3Instance c, fmi3FMUState *state) { return save(c, c ? now(c) : NULL, state); }

fmi3Status fmi3SetFMUState(fmi3Instance c, fmi3FMUState state)
{
    fmi3FMUState ours = c ? now(c) : NULL;
    return save(c, state, &ours);
}

fmi3Status fmi3FreeFMUState(fmi3Instance c, fmi3FMUState *state)
{
    if (state) {
        free(*state);
        *state = NULL;
    }
    return exists(c);
}

fmi3Status fmi3SerializedFMUStateSize(fmi3Instance c, fmi3FMUState state, size_t *size)
{
    *size = sizeof(snapshot);
    return exists(c);
}

fmi3Status fmi3SerializeFMUState(fmi3Instance c, fmi3FMUState state, fmi3Byte bytes[], size_t size)
{
    fmi3FMUState copy = bytes;
    return bytes && size >= sizeof(snapshot) ? save(c, state, &copy) : refuse(c, "There is no room for the state.");
}

fmi3Status fmi3DeserializeFMUState(fmi3Instance c, const fmi3Byte bytes[], size_t size, fmi3FMUState *state)
{
    return size == sizeof(snapshot) ? save(c, bytes, state) : refuse(c, "The state belongs to another FMU.");
}

/* ---- What the model description does not offer. Importers still expect the symbols. ---- */

#define INSTANTIATION                                                                                  \
    fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible, fmi3Boolean logging, \
        fmi3InstanceEnvironment environment, fmi3LogMessageCallback log

static fmi3Instance only_co_simulation(fmi3InstanceEnvironment environment, fmi3LogMessageCallback log)
{
    if (log) log(environment, fmi3Error, "logStatusError", "This FMU offers only co-simulation.");
    return NULL;
}

fmi3Instance fmi3InstantiateModelExchange(INSTANTIATION) { return only_co_simulation(environment, log); }

fmi3Instance fmi3InstantiateScheduledExecution(INSTANTIATION, fmi3ClockUpdateCallback update,
                                               fmi3LockPreemptionCallback lock, fmi3UnlockPreemptionCallback unlock)
{
    return only_co_simulation(environment, log);
}

#define NOT_OFFERED(function, ...) \
    fmi3Status function(__VA_ARGS__) { return refuse(c, "This FMU does not offer " #function "."); }
#define DERIVATIVE                                                                                         \
    const fmi3ValueReference unknowns[], size_t unknown_count, const fmi3ValueReference knowns[],          \
        size_t known_count, const fmi3Float64 seed[], size_t seed_count, fmi3Float64 result[], size_t room

NOT_OFFERED(fmi3EnterEventMode, fmi3Instance c)
NOT_OFFERED(fmi3EnterStepMode, fmi3Instance c)
NOT_OFFERED(fmi3EnterConfigurationMode, fmi3Instance c)
NOT_OFFERED(fmi3ExitConfigurationMode, fmi3Instance c)
NOT_OFFERED(fmi3EnterContinuousTimeMode, fmi3Instance c)
NOT_OFFERED(fmi3EvaluateDiscreteStates, fmi3Instance c)
NOT_OFFERED(fmi3UpdateDiscreteStates, fmi3Instance c, fmi3Boolean *again, fmi3Boolean *terminate, fmi3Boolean *nominals,
            fmi3Boolean *values, fmi3Boolean *has_next, fmi3Float64 *next)
NOT_OFFERED(fmi3GetNumberOfVariableDependencies, fmi3Instance c, fmi3ValueReference reference, size_t *count)
NOT_OFFERED(fmi3GetVariableDependencies, fmi3Instance c, fmi3ValueReference dependent, size_t elements[],
            fmi3ValueReference independents[], size_t their_elements[], fmi3DependencyKind kinds[], size_t count)
NOT_OFFERED(fmi3GetDirectionalDerivative, fmi3Instance c, DERIVATIVE)
NOT_OFFERED(fmi3GetAdjointDerivative, fmi3Instance c, DERIVATIVE)
NOT_OFFERED(fmi3CompletedIntegratorStep, fmi3Instance c, fmi3Boolean final, fmi3Boolean *event, fmi3Boolean *terminate)
NOT_OFFERED(fmi3SetTime, fmi3Instance c, fmi3Float64 time)
NOT_OFFERED(fmi3SetContinuousStates, fmi3Instance c, const fmi3Float64 values[], size_t count)
NOT_OFFERED(fmi3GetContinuousStates, fmi3Instance c, fmi3Float64 values[], size_t count)
NOT_OFFERED(fmi3GetContinuousStateDerivatives, fmi3Instance c, fmi3Float64 values[], size_t count)
NOT_OFFERED(fmi3GetNominalsOfContinuousStates, fmi3Instance c, fmi3Float64 values[], size_t count)
NOT_OFFERED(fmi3GetEventIndicators, fmi3Instance c, fmi3Float64 values[], size_t count)
NOT_OFFERED(fmi3GetNumberOfEventIndicators, fmi3Instance c, size_t *count)
NOT_OFFERED(fmi3GetNumberOfContinuousStates, fmi3Instance c, size_t *count)
NOT_OFFERED(fmi3ActivateModelPartition, fmi3Instance c, fmi3ValueReference clock, fmi3Float64 time)

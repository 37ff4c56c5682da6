/* A cart pushed by a force, for FMI 2 or 3. From 0.25 s on, a force above 5 N sets off the chosen fault. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { FORCE, SPEED, MASS, TARGET, SEEN_TARGET, REALS };
enum { HEALTHY, CRASH, HANG, ERROR, NOT_FINITE, STOP, CRASH_AT_START, WHOLE_DAYS };
typedef struct { double real[REALS], stop_time; int whole[2]; bool reverse, stop; } Cart;
#define fault whole[0]
#define gear whole[1]

static Cart *create(void) { Cart *c = calloc(1, sizeof *c); c->real[MASS] = 2; c->gear = 1; return c; }
static int start(Cart *c) { if (c->fault == CRASH_AT_START) _Exit(9); return 0; }

static int advance(Cart *c, double time, double step) {
    c->real[SPEED] += step * c->real[FORCE] * (c->reverse ? -c->gear : c->gear) / c->real[MASS];
    c->real[SEEN_TARGET] = c->real[TARGET];
    if (c->fault == WHOLE_DAYS) return time + step > c->stop_time || (long)c->stop_time % 86400 ? 3 : 0;
    if (time < 0.25 || c->real[FORCE] <= 5) return 0;
    puts("the axle broke");
    fflush(stdout);
    if (c->fault == CRASH) abort();
    if (c->fault == HANG) for (;;) {}
    if (c->fault == NOT_FINITE) c->real[SPEED] = NAN;
    c->stop = c->fault == STOP;
    return c->fault == ERROR ? 3 : 0;
}

#define EXPERIMENT(flag) (Cart *c, flag exact, double tolerance, double from, flag ends, double to) \
    { c->stop_time = ends ? to : 0; return 0; }
#define EACH(statement) { for (size_t i = 0; i < n; i++) statement; return 0; }
#if FMI == 2
void *fmi2Instantiate(void) { return create(); }
void fmi2FreeInstance(Cart *c) { free(c); }
int fmi2SetupExperiment EXPERIMENT(int)
int fmi2ExitInitializationMode(Cart *c) { return start(c); }
int fmi2GetReal(Cart *c, unsigned *r, size_t n, double *v) EACH(v[i] = c->real[r[i]])
int fmi2SetReal(Cart *c, unsigned *r, size_t n, double *v) EACH(c->real[r[i]] = v[i])
int fmi2SetInteger(Cart *c, unsigned *r, size_t n, int *v) EACH(c->whole[r[i] - REALS] = v[i])
int fmi2SetBoolean(Cart *c, unsigned *r, size_t n, int *v) EACH(c->reverse = v[i])
int fmi2DoStep(Cart *c, double t, double h) { int status = advance(c, t, h); return c->stop ? 2 : status; }
int fmi2GetBooleanStatus(Cart *c, int kind, int *v) { *v = c->stop; return 0; }
#else
void *fmi3InstantiateCoSimulation(void) { return create(); }
void fmi3FreeInstance(Cart *c) { free(c); }
int fmi3EnterInitializationMode EXPERIMENT(bool)
int fmi3ExitInitializationMode(Cart *c) { return start(c); }
int fmi3GetFloat64(Cart *c, unsigned *r, size_t n, double *v) EACH(v[i] = c->real[r[i]])
int fmi3SetFloat64(Cart *c, unsigned *r, size_t n, double *v) EACH(c->real[r[i]] = v[i])
int fmi3SetInt32(Cart *c, unsigned *r, size_t n, int *v) EACH(c->whole[r[i] - REALS] = v[i])
int fmi3SetBoolean(Cart *c, unsigned *r, size_t n, bool *v) EACH(c->reverse = v[i])
int fmi3DoStep(Cart *c, double t, double h, bool keep, bool *event, bool *stop) {
    int status = advance(c, t, h);
    *stop = c->stop;
    return status;
}
#endif

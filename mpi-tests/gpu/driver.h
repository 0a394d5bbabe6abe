/* Loads libcuda.so.1 at run time, be it the real driver or the stand-in. */
#pragma once
#include "api.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static struct {
#define X(name, ...) CUresult (*name)(__VA_ARGS__);
    CUDA_CALLS(X)
#undef X
    /* Null on a real driver. */
    StandInCounts (*counts)(void);
    void (*fail_copy)(long nth, CUresult error, int when);
} driver;

static inline const char *driver_text(CUresult error) {
    const char *text;
    return driver.cuGetErrorString(error, &text) ? "an unknown error" : text;
}

/* Makes a call that the test cannot go on without. */
#define CU(call)                                                                                                       \
    do {                                                                                                               \
        CUresult result_ = driver.call;                                                                                \
        if (result_) {                                                                                                 \
            fprintf(stderr, "%s:%d: %s: error %d, %s\n", __FILE__, __LINE__, #call, result_, driver_text(result_));    \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)

static inline void load_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) fprintf(stderr, "no GPU: %s\n", dlerror()), exit(1);
#define X(name, ...)                                                                                                   \
    if (!(driver.name = dlsym(library, #name))) fprintf(stderr, "%s\n", dlerror()), exit(1);
    CUDA_CALLS(X)
#undef X
    driver.counts = dlsym(library, "stand_in_counts"), driver.fail_copy = dlsym(library, "stand_in_fail_copy");
}

static inline void start_driver(void) {
    load_driver();
    CUresult error = driver.cuInit(0);
    if (error) fprintf(stderr, "no GPU: cuInit: error %d, %s\n", error, driver_text(error)), exit(1);
}

static inline const char *device_name(void) {
    static char name[100];
    CU(cuDeviceGetName(name, sizeof name, 0));
    return name;
}

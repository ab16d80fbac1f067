// Stands in for libcuda.so.1. Macros say what it has: STATUS, VERSION and CAPABILITIES.
#include <stdio.h>

static const int capabilities[] = {CAPABILITIES};

int cuInit(unsigned flags) { return flags ? 1 : STATUS; }
int cuGetErrorString(int status, const char **text) { return *text = "driver mismatch", 0; }
int cuDriverGetVersion(int *version) { return *version = VERSION, 0; }
int cuDeviceGetCount(int *count) { return *count = sizeof capabilities / sizeof(int), 0; }
int cuDeviceGet(int *device, int number) { return *device = number, 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Card %d", device), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 80ull << 30, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? capabilities[device] / 10 : capabilities[device] % 10;
    return attribute != 75 && attribute != 76;
}

// What CuPy needs besides. mock_cuda.py sets each `on_` pointer; all arguments fit a word.
typedef size_t word;
#define FORWARDED(name)                                                                                     \
    int (*on_##name)();                                                                                     \
    int name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j) {              \
        return on_##name ? on_##name(a, b, c, d, e, f, g, h, i, j) : 1;                                     \
    }
FORWARDED(cuModuleLoadData) FORWARDED(cuModuleGetFunction) FORWARDED(cuLaunchKernel)
FORWARDED(cuFuncGetAttribute) FORWARDED(cuFuncSetAttribute)
int cuModuleUnload(word module) { return 0; }
int cuGetErrorName(int status, const char **text) { return *text = "CUDA_ERROR", 0; }

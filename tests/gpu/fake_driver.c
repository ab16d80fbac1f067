// Stands in for libcuda.so.1. Macros say what it has: STATUS, VERSION, CAPABILITIES and INTEGRATED.
#include <stdio.h>
#include <string.h>

static const int capabilities[] = {CAPABILITIES};

int cuInit(unsigned flags) { return flags ? 1 : STATUS; }
int cuGetErrorString(int status, const char **text) { return *text = "driver mismatch", 0; }
int cuDriverGetVersion(int *version) { return *version = VERSION, 0; }
int cuDeviceGetCount(int *count) { return *count = sizeof capabilities / sizeof(int), 0; }
int cuDeviceGet(int *device, int number) { return *device = number, 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Card %d", device), 0; }
int cuDeviceGetUuid(char *bytes, int device) { return memset(bytes, 17 * device, 16), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = (INTEGRATED ? 1ull << 50 : 80ull << 30), 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return 46; }  // mock_driver.py goes further

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
        case 16: return *value = 2, 0;  // multiprocessors
        case 18: return *value = INTEGRATED, 0;
        case 75: return *value = capabilities[device] / 10, 0;
        case 76: return *value = capabilities[device] % 10, 0;
        case 97: return *value = 227 << 10, 0;  // a block's shared memory
        default: return 1;
    }
}

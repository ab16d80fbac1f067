// The natural logarithm of a float, in double precision, with the same bits on every device. It is within two units
// in the last place of the C library's, which shows only if a later rounding to float falls between the two.
#include "gpu/common.cuh"

FUNCTION double logarithm(float value) {
    if (!(value > 0 && value < infinity())) return value == 0 ? -infinity() : value > 0 ? value : infinity() * 0;
    const i64 bits = __double_as_longlong((double)value), power = (bits - 0x3fe6a09e667f3bcdL) >> 52;
    const double f = __longlong_as_double(bits - (i64)((u64)power << 52)) - 1, s = f / (2 + f), square = s * s;
    double series = 2.0 / 23;  // log(1 + f) is 2 atanh(s), and 2 s is f - s f
    UNROLLED for (int odd = 21; odd > 1; odd -= 2) series = fma(series, square, 2.0 / odd);
    const double rest = fma(s, fma(series, square, -f), (int)power * 2.3190468138462996e-17);
    return fma((double)(int)power, 0.6931471805599453, f + rest);
}

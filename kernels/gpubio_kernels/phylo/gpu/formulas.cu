// From a pair's tallies to its distance.
//
// In      `tallies` (row, category, tally, column) for the rows from `first_row` on, in rows of `width`. The last
//         tally is the compared sites. The other arguments are the fields of Formula in phylo/cpu/layout.py.
// Out     `out` (row, column), float32. If `symmetric`, a pair is computed once and written on both sides.
// Launch  A thread per pair: x runs over columns and y over rows.
// Exact   Equal to the CPU kernels bit for bit: the same float64 operations in the same order, with our own exp and
//         log. Change phylo/cpu/{elementary,closed_forms,likelihood}.py and this file together.
#include "gpu/common.cuh"

enum { COUNT = 0, LOGARITHMS = 2, LOGDET = 3, NEWTON_STEPS = 8 };
#define LN2 0.6931471805599453
#define LOG2E 1.4426950408889634
#define ROUNDER 6755399441055744.0
#define ROOT_HALF_BITS 0x3fe6a09e667f3bcdUL
#define NOTHING 1e-12
#define SHORTEST 1e-9
#define LONGEST 3.0
#define TOLERANCE 1e-3
#define STRIDE 0.1
#define FINEST_STRIDE 2e-7

FUNCTION u64 bits_of(double number) { return __double_as_longlong(number); }
FUNCTION double number_of(u64 bits) { return __longlong_as_double(bits); }
FUNCTION double greater(double a, double b) { return a > b ? a : b; }
FUNCTION double lesser(double a, double b) { return a < b ? a : b; }

FUNCTION double exponential(double x) {
    x = greater(x, -700.0);
    const double shifted = fma(x, LOG2E, ROUNDER), r = fma(shifted - ROUNDER, -LN2, x), square = r * r;
    const double even = fma(fma(fma(square, 1.0 / 40320, 1.0 / 720), square, 1.0 / 24), square, 1.0 / 2);
    const double odd = fma(fma(fma(square, 1.0 / 362880, 1.0 / 5040), square, 1.0 / 120), square, 1.0 / 6);
    return number_of(bits_of(fma(fma(odd, r, even), square, r) + 1.0) + (bits_of(shifted) << 52));
}

FUNCTION double logarithm(double x) {
    const u64 biased = (bits_of(x) + ((1023UL << 52) - ROOT_HALF_BITS)) >> 52;
    const double mantissa = number_of(bits_of(x) - ((biased - 1023) << 52));
    const double s = (mantissa - 1.0) / (mantissa + 1.0), square = s * s;
    double series = fma(fma(square, 2.0 / 13, 2.0 / 11), square, 2.0 / 9);
    series = fma(fma(fma(fma(series, square, 2.0 / 7), square, 2.0 / 5), square, 2.0 / 3), square, 2.0);
    return fma((double)((int)biased - 1023), LN2, series * s);
}

// A thread's own column of a table in shared memory. Each thread stays in one bank.
typedef LOCAL i32 *Column;
#define AT(column, index) (column)[(index) * blockDim.x]

// Copies the tallies to `values`, the last one as the rest. Returns the compared sites.
FUNCTION int load_tallies(GLOBAL const i32 *tallies, int width, int kinds, Column values) {
    const int compared = tallies[(kinds - 1) * width];
    int rest = compared;
    for (int kind = 0; kind < kinds - 1; ++kind) rest -= AT(values, kind) = tallies[kind * width];
    AT(values, kinds - 1) = rest;
    return compared;
}

FUNCTION double combine(Column values, GLOBAL const double *coefficients, int kinds) {
    double total = 0.0;
    for (int kind = 0; kind < kinds; ++kind) total = fma((double)AT(values, kind), coefficients[kind], total);
    return total;
}

FUNCTION double logarithms(Column values, double compared, GLOBAL const double *coefficients, int kinds,
                           GLOBAL const double *factors, int factor_count, double shape) {
    double total = 0.0;
    for (int row = 0; row < factor_count; ++row) {
        const double left = fma(combine(values, coefficients + row * kinds, kinds), -1.0 / compared, 1.0);
        if (left < NOTHING) return infinity();
        double term = 0.0 - logarithm(left);
        if (shape != 0.0) term = (exponential(lesser(term / shape, 700.0)) - 1.0) * shape;
        total = fma(term, factors[row], total);
    }
    return total;
}

// The 4 x 4 table of a pair's bases, read with these strides.
typedef struct {
    Column values;
    int down, across;
} Table;

FUNCTION double entry(Table t, int row, int column) { return AT(t.values, row * t.down + column * t.across); }
FUNCTION double minor_at(Table t, int row, int a, int b) {
    return entry(t, row, a) * entry(t, row + 1, b) - entry(t, row, b) * entry(t, row + 1, a);
}
FUNCTION double add(Table t, int a, int b, int c, int d, double sum) {
    return fma(minor_at(t, 0, a, b), minor_at(t, 2, c, d), sum);
}
FUNCTION double determinant(Table t) {
    const double three = add(t, 0, 3, 1, 2, add(t, 0, 2, 3, 1, add(t, 0, 1, 2, 3, 0.0)));
    return add(t, 2, 3, 0, 1, add(t, 1, 3, 2, 0, add(t, 1, 2, 0, 3, three)));
}
FUNCTION double margins(Table t) {
    double product = 1.0;
    for (int row = 0; row < 4; ++row)
        product *= entry(t, row, 0) + entry(t, row, 1) + entry(t, row, 2) + entry(t, row, 3);
    return product;
}

FUNCTION double logdet(Column values) {
    const Table rows = {values, 4, 1}, columns = {values, 1, 4};
    const double one_way = determinant(rows), other_way = determinant(columns);
    if (!(lesser(one_way, other_way) > 0.0)) return infinity();
    const double distance = logarithm(one_way * other_way / (margins(rows) * margins(columns))) * -0.125;
    return distance < NOTHING ? 0.0 : distance;
}

FUNCTION void write_pair(GLOBAL float *out, int row, int column, int columns, int symmetric, bool defined,
                         double distance) {
    const float value = defined ? (float)distance : __int_as_float(0x7fc00000);
    out[(i64)row * columns + column] = value;
    if (symmetric && row != column) out[(i64)column * columns + row] = value;
}

// apply_formula: needs `kinds` integers of shared memory for each thread.
extern "C" __global__ void apply_formula(const i32 *__restrict__ tallies, int first_row, int columns, int width,
                                         int symmetric, int kinds, const double *__restrict__ coefficients,
                                         const double *__restrict__ factors, int factor_count, double shape,
                                         float *out, int form) {
    DYNAMIC_SHARED(i32, shared);
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = first_row + blockIdx.y;
    if (column >= columns || (symmetric && column < row)) return;
    const Column values = shared + threadIdx.x;
    const double compared = load_tallies(tallies + (i64)blockIdx.y * kinds * width + column, width, kinds, values);
    double distance;
    if (form == LOGARITHMS)
        distance = logarithms(values, compared, coefficients, kinds, factors, factor_count, shape);
    else if (form == LOGDET)
        distance = logdet(values);
    else
        distance = combine(values, coefficients, kinds) / (form == COUNT ? 1.0 : compared);
    write_pair(out, row, column, columns, symmetric, compared > 0.0, distance);
}

typedef struct {
    double chance, first, second;  // of no event, and its derivatives
} Decay;

FUNCTION Decay decay(double time, double rate, double shape) {
    Decay d;
    if (shape == 0.0) {
        d.chance = exponential(time * -rate), d.first = d.chance * -rate, d.second = d.chance * (rate * rate);
    } else {
        const double base = fma(time, rate / shape, 1.0), hazard = -rate / base;
        d.chance = exponential(logarithm(base) * -shape);
        d.first = d.chance * hazard, d.second = d.chance * hazard * hazard * (1.0 + 1.0 / shape);
    }
    return d;
}

// One pair's likelihood. `weights` is (category, class), of which the first `used` classes are set.
typedef struct {
    Column weights;
    GLOBAL const double *terms, *rates;
    int categories, classes, used;
    double slow_rate, shape;
} Likelihood;

FUNCTION void derivatives(Likelihood l, double time, double *slope, double *curvature) {
    *slope = *curvature = 0.0;
    for (int category = 0; category < l.categories; ++category) {
        const Decay slow = decay(time, l.rates[category] * l.slow_rate, l.shape);
        const Decay fast = decay(time, l.rates[category], l.shape);
        for (int kind = 0; kind < l.used; ++kind) {
            const int weight = AT(l.weights, category * l.classes + kind);
            if (!weight) continue;
            GLOBAL const double *term = l.terms + 4 * kind;
            const double chance = fma(fast.chance, term[2], fma(slow.chance, term[1], term[0]));
            const double inverse = 1.0 / greater(chance, 1e-100);
            const double first = fma(fast.first, term[2], slow.first * term[1]) * inverse;
            const double bent = fma(fast.second, term[2], slow.second * term[1]);
            const double second = fma(bent, inverse, 0.0 - first * first);
            *slope = fma((double)weight, first, *slope), *curvature = fma((double)weight, second, *curvature);
        }
    }
}

// Returns -1 if it does not settle.
FUNCTION double newton(Likelihood l, double time, double stretching) {
    for (int step = 0; step < NEWTON_STEPS; ++step) {
        double slope, curvature;
        derivatives(l, time, &slope, &curvature);
        if (time <= SHORTEST && slope < 0.0) return 0.0;
        const double stretch = fma(time, stretching, 1.0);
        const double bend = fma(time * stretch, curvature, slope * fma(stretch, 2.0, -1.0));
        const double share = slope * stretch / bend;
        if (!(bend < 0.0)) break;
        const bool settled = fabs(share) * fma(time, time, 1.0) <= TOLERANCE;
        time *= lesser(greater(1.0 - share, 0.25), 2.0);
        if (settled) return time;
        if (!(time <= LONGEST)) break;
    }
    return -1.0;
}

FUNCTION double search(Likelihood l, int steps) {
    double time = STRIDE, stride = STRIDE;
    for (int step = 0; step < steps && fabs(stride) > FINEST_STRIDE; ++step) {
        double slope, curvature;
        derivatives(l, greater(time, SHORTEST), &slope, &curvature);
        stride = slope < 0.0 && time > 0.0 ? fabs(stride) * -0.5 : fabs(stride);
        time += stride;
    }
    return stride >= STRIDE ? infinity() : fabs(time);
}

// maximise_likelihood: the `own_` and `their_` arguments are the rows' and the columns' Partials, with `facing`
// in rows of `_width`. Needs `categories * classes` integers of shared memory for each thread; the last class is spare.
extern "C" __global__ void __launch_bounds__(128, 4)
    maximise_likelihood(const i32 *__restrict__ tallies, int first_row, int columns, int width, int symmetric,
                        int kinds, const double *__restrict__ coefficients, const double *__restrict__ factors,
                        int factor_count, double shape, float *out, const i64 *__restrict__ own_starts,
                        const i64 *__restrict__ own_codes, const u8 *__restrict__ own_facing, i64 own_width,
                        const i64 *__restrict__ their_starts, const i64 *__restrict__ their_codes,
                        const u8 *__restrict__ their_facing, i64 their_width, const u8 *__restrict__ class_of,
                        const double *__restrict__ terms, const double *__restrict__ rates, int categories, int classes,
                        double slow_rate, double scale, double guess_slope, double guess_bend, int plain_steps,
                        int steps) {
    DYNAMIC_SHARED(i32, shared);
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = first_row + blockIdx.y;
    if (column >= columns || (symmetric && column < row)) return;
    const bool plain = own_starts[row] == own_starts[row + 1] && their_starts[column] == their_starts[column + 1];
    const Column weights = shared + threadIdx.x;
    for (int category = 0; category < categories; ++category) {
        const Column values = &AT(weights, category * classes);
        const i64 part = (i64)blockIdx.y * categories + category;
        load_tallies(tallies + part * kinds * width + column, width, kinds, values);
        for (int kind = kinds; !plain && kind < classes; ++kind) AT(values, kind) = 0;
    }
    for (i64 index = own_starts[row]; index < own_starts[row + 1]; ++index) {
        GLOBAL const i64 *code = own_codes + 4 * index;
        AT(weights, code[2] * classes + class_of[16 * code[0] + own_facing[column * own_width + code[3]]]) += code[1];
    }
    for (i64 index = their_starts[column]; index < their_starts[column + 1]; ++index) {
        GLOBAL const i64 *code = their_codes + 4 * index;
        const int letter = their_facing[row * their_width + code[3]];
        if (__popc(letter) == 1) AT(weights, code[2] * classes + class_of[16 * code[0] + letter]) += code[1];
    }

    const int used = plain ? kinds : classes - 1;
    const Likelihood likelihood = {weights, terms, rates, categories, classes, used, slow_rate, shape};
    double total = 0.0, unequal = 0.0, distance = 0.0;
    for (int category = 0; category < categories; ++category)
        for (int kind = 0; kind < used; ++kind) {
            const double weight = AT(weights, category * classes + kind);
            total += weight, unequal = fma(weight, terms[4 * kind + 3], unequal);
        }
    if (plain && factor_count) {
        distance = logarithms(weights, total, coefficients, kinds, factors, factor_count, shape);
    } else if (total > 0.0) {
        const double guess = unequal * guess_slope / greater(fma(unequal, -guess_bend, total), total * 0.25);
        const double time =
            newton(likelihood, lesser(greater(guess, SHORTEST), LONGEST), 1.5 * guess_bend / guess_slope);
        distance = (time < 0.0 ? search(likelihood, plain ? plain_steps : steps) : time) * scale;
    }
    write_pair(out, row, column, columns, symmetric, total > 0.0, distance);
}

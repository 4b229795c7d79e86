// The runtime's kernels. `weft build` compiles them with each CUDA variant's toolkit. src/kernels.rs launches them.

typedef unsigned long long u64;
typedef long long i64;

#define FOR_EACH(index, count) \
    for (u64 index = (u64)blockIdx.x * blockDim.x + threadIdx.x; index < (count); index += (u64)gridDim.x * blockDim.x)

// A datatype's plan. With no children a node is a block, with one it repeats that, and with more it joins them.
struct Node {
    i64 offset, stride;
    u64 size, before, first_child, children;
};

// Where byte `position` of the data lies, from the buffer's base. Without a plan the data is contiguous.
static __device__ i64 place_of(const Node *plan, u64 position) {
    if (!plan) return position;
    i64 place = 0;
    const Node *node = plan;
    for (;;) {
        place += node->offset;
        if (node->children == 0) return place + position;
        const Node *child = plan + node->first_child;
        if (node->children == 1) {
            u64 copy = position / child->size;
            place += (i64)copy * node->stride;
            position -= copy * child->size;
        } else {
            for (u64 left = node->children; left > 1; left -= left / 2)
                if (child[left / 2].before <= position) child += left / 2;
            position -= child->before;
        }
        node = child;
    }
}

// Each thread moves `width` bytes at a time. That divides every address, offset, stride and length involved.
extern "C" __global__ void weft_copy(const char *from, const Node *from_plan, u64 from_skipped, char *to,
                                     const Node *to_plan, u64 to_skipped, u64 words, u64 width) {
    FOR_EACH(word, words) {
        const char *source = from + place_of(from_plan, from_skipped + word * width);
        char *target = to + place_of(to_plan, to_skipped + word * width);
        if (width == 16) *(ulonglong2 *)target = *(const ulonglong2 *)source;
        else if (width == 8) *(u64 *)target = *(const u64 *)source;
        else if (width == 4) *(unsigned *)target = *(const unsigned *)source;
        else if (width == 2) *(short *)target = *(const short *)source;
        else *target = *source;
    }
}

// In the order of the core's `Builtin`. The results have the same bits as the host's.
enum Op { MAX, MIN, SUM, PRODUCT, AND, OR, XOR, BIT_AND, BIT_OR, BIT_XOR, MAX_LOCATION, MIN_LOCATION };

// Sums and products are made in `Wrapping`, since signed overflow is undefined.
template <class T, class Wrapping> static __device__ T arithmetic(u64 op, T a, T b) {
    if (op == SUM) return (Wrapping)a + (Wrapping)b;
    if (op == PRODUCT) return (Wrapping)a * (Wrapping)b;
    if (op == MAX) return a > b ? a : b;
    if (op == MIN) return a < b ? a : b;
    int truths = (a != 0) + (b != 0);
    return op == AND ? truths == 2 : op == OR ? truths > 0 : truths == 1;
}

template <class T> static __device__ T integer(u64 op, T a, T b) {
    if (op < BIT_AND) return arithmetic<T, u64>(op, a, b);
    return op == BIT_AND ? a & b : op == BIT_OR ? a | b : a ^ b;
}

// Fortran's logicals are true by their lowest bit, and a true result is made of the true operands.
template <class T> static __device__ T logical(u64 op, T a, T b) {
    if (op == AND) return a & b & 1 ? a & b : 0;
    if (op == XOR && a & b & 1) return 0;
    return (a & 1 ? a : 0) | (b & 1 ? b : 0);
}

template <class T> static __device__ T real(u64 op, T a, T b) { return arithmetic<T, T>(op, a, b); }

// The toolkit's header for these takes longer to compile than all the rest.
#ifdef __CUDACC__
static __device__ float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

static __device__ unsigned short to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

static __device__ unsigned short half(u64 op, unsigned short a, unsigned short b) {
    return to_half(real(op, from_half(a), from_half(b)));
}

// Rounded by hand, since only recent GPUs have an instruction for it.
static __device__ unsigned short brain_float(u64 op, unsigned short a, unsigned short b) {
    float result = real(op, __uint_as_float((unsigned)a << 16), __uint_as_float((unsigned)b << 16));
    unsigned bits = __float_as_uint(result);
    return result != result ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Packed, so a `double` and an `int` are 12 bytes, aligned to 4.
template <class A, class B> struct Two {
    unsigned words[(sizeof(A) + sizeof(B)) / 4];
};

template <class T> static __device__ T join(const unsigned *words) {
    T value;
    memcpy(&value, words, sizeof value);
    return value;
}

template <class T, class Index> static __device__ Two<T, Index> located(u64 op, Two<T, Index> a, Two<T, Index> b) {
    T x = join<T>(a.words), y = join<T>(b.words);
    bool is_first = join<Index>(a.words + sizeof(T) / 4) < join<Index>(b.words + sizeof(T) / 4);
    return (op == MAX_LOCATION ? x > y : x < y) || (x == y && is_first) ? a : b;
}

template <class T> struct Complex {
    T re, im;
};

template <class T> static __device__ Complex<T> complex(u64 op, Complex<T> a, Complex<T> b) {
    if (op == SUM) return {a.re + b.re, a.im + b.im};
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

#define REDUCTION(name, combine, ...) \
    extern "C" __global__ void weft_reduce_##name(const __VA_ARGS__ *left, __VA_ARGS__ *right, u64 count, u64 op) { \
        FOR_EACH(index, count) right[index] = combine(op, left[index], right[index]); \
    }

REDUCTION(i8, integer, signed char)
REDUCTION(u8, integer, unsigned char)
REDUCTION(i16, integer, short)
REDUCTION(u16, integer, unsigned short)
REDUCTION(i32, integer, int)
REDUCTION(u32, integer, unsigned)
REDUCTION(i64, integer, i64)
REDUCTION(u64, integer, u64)
REDUCTION(logical8, logical, signed char)
REDUCTION(logical16, logical, short)
REDUCTION(logical32, logical, int)
REDUCTION(logical64, logical, i64)
REDUCTION(f16, half, unsigned short)
REDUCTION(bf16, brain_float, unsigned short)
REDUCTION(f32, real, float)
REDUCTION(f64, real, double)
REDUCTION(complex_f32, complex, Complex<float>)
REDUCTION(complex_f64, complex, Complex<double>)
REDUCTION(i32_i32, located, Two<int, int>)
REDUCTION(i64_i32, located, Two<i64, int>)
REDUCTION(f32_i32, located, Two<float, int>)
REDUCTION(f64_i32, located, Two<double, int>)
REDUCTION(f32_f32, located, Two<float, float>)
REDUCTION(f64_f64, located, Two<double, double>)

typedef unsigned long long u64;
typedef long long i64;
#define KERNEL extern "C" __global__ __launch_bounds__(64)

template <class T> __device__ void integers(T a, T b, u64 *&out) {
    *out++ = T(u64(a) * u64(b));
    *out++ = b > 0 ? T(a / b) : T(0);
    *out++ = b > 0 ? T(a % b) : T(0);
    *out++ = T(a / 7);
    *out++ = T(a >> (b & (8 * sizeof(T) - 1)));
    *out++ = a < b ? a : b;
    *out++ = __float_as_uint(float(a));
    *out++ = __double_as_longlong(double(a));
}

template <class T> __device__ void floats(T a, T b, u64 *&out) {
    const T results[] = {a + b, a * b - a, fma(a, b, -a), a / b, 1 / a, sqrt(a), rint(a), floor(a), round(a),
                         copysign(a, b), T(float(a)), T(a < b), T(!(a >= b)), T(isinf(a))};
    for (T result : results) *out++ = result != result ? ~0ull : __double_as_longlong(result);
}

KERNEL void arithmetic(const u64 *pairs, u64 *out, u64 width) {
    const u64 index = blockIdx.x * blockDim.x + threadIdx.x, a = pairs[2 * index], b = pairs[2 * index + 1];
    out += index * width;
    integers<signed char>(a, b, out);
    integers<unsigned char>(a, b, out);
    integers<short>(a, b, out);
    integers<unsigned short>(a, b, out);
    integers<int>(a, b, out);
    integers<unsigned>(a, b, out);
    integers<i64>(a, b, out);
    integers<u64>(a, b, out);
    floats(__uint_as_float(a >> 32), __uint_as_float(b >> 32), out);
    floats(__longlong_as_double(a), __longlong_as_double(b), out);
    const unsigned __int128 wide = (unsigned __int128)a * b + b - ((unsigned __int128)b << 32);
    *out++ = wide;
    *out++ = wide >> 64;
    *out++ = __clzll(a);
    *out++ = __popc(a);
    *out++ = __brevll(a);
    *out++ = a << 13 | a >> 51;
}

struct Table { u64 entries[500]; };
struct Pair { u64 sum; short count; };
__device__ const short SQUARES[6] = {0, -1, -4, -9, -16};
__constant__ u64 SCALES[2] = {1, 1000};

__device__ __noinline__ Pair add(Pair pair, const Table &table, unsigned index) {
    u64 local[8];
    for (int i = 0; i < 8; i++) local[i] = table.entries[index + i];
    return {pair.sum + local[index % 8] * SCALES[index % 2] - SQUARES[index % 6], short(pair.count + 1)};
}

KERNEL void reduce(u64 *out, const __grid_constant__ Table table) {
    __shared__ u64 sums[64];
    const unsigned thread = threadIdx.x, index = blockIdx.x * 64 + thread;
    const Pair pair = add(add({0, 0}, table, index), table, index + 1);
    sums[thread] = pair.sum + pair.count;
    const bool found = __syncthreads_or(index == 70);
    for (unsigned half = 32; half; half /= 2) {
        if (thread < half) sums[thread] += sums[thread + half];
        __syncthreads();
    }
    if (thread == 0) {
        atomicAdd(out, sums[0]);
        __threadfence();
        atomicOr(out + 1, u64(found) << blockIdx.x);
    }
}

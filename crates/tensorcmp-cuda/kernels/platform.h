// All that differs between CUDA, HIP and OpenCL C. The other files are the C that they share.
//
// Whichever it is, compile with no contraction into FMA, no flushing of subnormals, and correctly
// rounded division and square roots. Verdicts on borderline values depend on each.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int i32;

#ifdef __OPENCL_C_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
typedef unsigned long u64;
typedef long i64;
#define FN static inline
#define OUTLINED_FN static
#define KERNEL __kernel
#define ARGUMENT const
#define GLOBAL __global
#define IN_SHARED __local
#define SHARED __local
#define THREAD ((u32)get_local_id(0))
#define THREADS ((u32)get_local_size(0))
#define TILE ((u32)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define TAKE_TICKET(counter) atom_inc(counter)
#define COUNT_ONES(bits) popcount(bits)
#define KEEP_AS_BRANCH()
#define double_of as_double
#define float_of as_float
#define bits_of_double as_ulong
#define bits_of_float as_uint

#else

typedef unsigned long long u64;
typedef long long i64;
#define FN static __device__ inline __attribute__((always_inline))
#define OUTLINED_FN static __device__ __attribute__((noinline))
#define KERNEL extern "C" __global__ __launch_bounds__(MAX_THREADS, MIN_TILES)
// Without this, taking an argument's address gives every thread its own copy.
#if __CUDA_ARCH__ >= 700
#define ARGUMENT const __grid_constant__
#else
#define ARGUMENT const
#endif
#define GLOBAL
#define IN_SHARED
#define SHARED __shared__
#define THREAD ((u32)threadIdx.x)
#define THREADS ((u32)blockDim.x)
#define TILE ((u32)blockIdx.x)
#define BARRIER() __syncthreads()
#define TAKE_TICKET(counter) atomicAdd(counter, 1ull)
#define COUNT_ONES(bits) ((u32)__popc(bits))
// In a block that is rarely run, this stops the compiler from running it always and selecting.
#define KEEP_AS_BRANCH() asm volatile("")
#define double_of(bits) __longlong_as_double((i64)(bits))
#define float_of(bits) __uint_as_float(bits)
#define bits_of_double(x) ((u64)__double_as_longlong(x))
#define bits_of_float(x) __float_as_uint(x)

#endif

// `SWAP_WITH` gives the `x` of the thread whose number differs in the bit `reach`, which is below
// NEAR_THREADS. No warp or wavefront is narrower than that.
#define NEAR_THREADS 32
#if defined(__CUDA_ARCH__)
#define SWAP_WITH(x, reach) __shfl_xor_sync(~0u, x, reach)
#define PREFETCH(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))
#elif defined(__HIP_DEVICE_COMPILE__)
#define SWAP_WITH(x, reach) __shfl_xor(x, reach)
#endif
#ifndef PREFETCH
#define PREFETCH(address)
#endif

// For a product that a rule adds to. In users' kernels, whose options we do not choose,
// `tensorcmp/rules.hpp` has one that cannot be contracted.
FN double product(double x, double y) { return x * y; }

FN u64 lesser(u64 x, u64 y) { return x < y ? x : y; }

// A tile's threads are a power of two, up to this.
#define MAX_THREADS 256

// Left to guess how many tiles should share a multiprocessor, the compiler spills to fit one more.
#ifndef MIN_TILES
#define MIN_TILES 1
#endif

// A kernel for any types calls long functions, which keeps it quick to compile. One for given
// types inlines them, and little of them is left.
#ifdef ACTUAL_TYPE
#define LONG_FN FN
#else
#define LONG_FN OUTLINED_FN
#endif

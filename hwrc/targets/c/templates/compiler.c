#if defined(__cplusplus) || defined(_MSC_VER)
#define restrict __restrict
#endif
#ifdef __GNUC__
#define ALWAYS_INLINE static inline __attribute__((always_inline, unused))
#define COMPILER_FENCE() __asm__ volatile("" ::: "memory")
#else
#define ALWAYS_INLINE static inline
static void do_nothing(void) {}
static void (*const volatile COMPILER_FENCE)(void) = do_nothing;
#endif

/* The attribute of every constant array. A Teensy 4 copies unmarked constants into RAM. */
#ifndef HWRC_FLASH
#if defined(TEENSYDUINO) && defined(__IMXRT1062__)
#define HWRC_FLASH __attribute__((section(".progmem.hwrc")))
#else
#define HWRC_FLASH
#endif
#endif

/* The DSP instructions of a Cortex-M4, M7 or M33. At -O0 too few registers are free for them. */
#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__ARMEL__) && defined(__GNUC__) \
    && defined(__OPTIMIZE__) && !defined(HWRC_PORTABLE)
#define USE_DSP
#endif
#if defined(USE_DSP) && __GNUC__ >= 8 && !defined(__OPTIMIZE_SIZE__)
#define UNROLL _Pragma("GCC unroll 8")
#else
#define UNROLL
#endif
/* GCC's scheduling before register allocation hoists loads until a butterfly spills registers. */
#if defined(USE_DSP) && __GNUC__ >= 8
#define NO_EARLY_SCHEDULING __attribute__((noinline, optimize("no-schedule-insns")))
#else
#define NO_EARLY_SCHEDULING
#endif

/* An optimized 64-bit build. On Linux, the instruction set is selected at run time. */
#if (defined(__x86_64__) || defined(__aarch64__)) && defined(__GNUC__) && defined(__OPTIMIZE__) \
    && !defined(__OPTIMIZE_SIZE__) && !defined(HWRC_PORTABLE)
#if __GNUC__ >= 8 /* At -O2, GCC leaves most loops scalar. */
#pragma GCC optimize("O3")
#endif
#if defined(__linux__) && __STDC_HOSTED__ && !defined(__AVX512VNNI__) && !defined(HWRC_NO_DISPATCH) \
    && (__GNUC__ >= 11 || (defined(__clang__) && __clang_major__ >= 12))
#define USE_DISPATCH
#endif
#endif

/* With run-time dispatch on x86, each stage and its inlined layers are compiled for three vector widths. */
#if defined(USE_DISPATCH) && defined(__SSE2__)
#define LAYER_FUNCTION ALWAYS_INLINE
#define DEFINE_VECTOR_VARIANTS(stage, parameters, arguments) \
    __attribute__((target("avx512bw,avx512vl"))) static void stage##_512 parameters { stage arguments; } \
    __attribute__((target("avx2"))) static void stage##_256 parameters { stage arguments; } \
    static void stage##_128 parameters { stage arguments; }
#define SELECT_VECTOR_VARIANT(stage) \
    (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") ? stage##_512 \
        : __builtin_cpu_supports("avx2") ? stage##_256 : stage##_128)
#else
#define LAYER_FUNCTION static
#define DEFINE_VECTOR_VARIANTS(stage, parameters, arguments)
#define SELECT_VECTOR_VARIANT(stage) stage
#endif

/* Buffers of different types alias in the work area, so no access may be reordered across a call. */
#define CALL_WITH_FENCE(call) do { call; COMPILER_FENCE(); } while (0)

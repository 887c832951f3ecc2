/* Return the sum of `count` bytes, which are int8 if `is_signed` and else uint8. */
static inline int32_t sum_bytes(const uint8_t *bytes, int count, int is_signed)
{
    const uint8_t sign_mask = is_signed ? 128 : 0;
    int32_t total = -sign_mask * count;
    const int vector_end = count - count % 16;
#ifdef __SSE2__
    __m128i partial_sums = _mm_setzero_si128();
    for (int j = 0; j < vector_end; j += 16) {
        const __m128i block = _mm_loadu_si128((const __m128i *)(const void *)(bytes + j));
        const __m128i biased = _mm_xor_si128(block, _mm_set1_epi8((char)sign_mask));
        partial_sums = _mm_add_epi32(partial_sums, _mm_sad_epu8(biased, _mm_setzero_si128()));
    }
    total += _mm_cvtsi128_si32(_mm_add_epi32(partial_sums, _mm_srli_si128(partial_sums, 8)));
#else
    for (int j = 0; j < vector_end; j += 16)
        total += vaddlvq_u8(veorq_u8(vld1q_u8(bytes + j), vdupq_n_u8(sign_mask)));
#endif
    for (int j = vector_end; j < count; j++)
        total += bytes[j] ^ sign_mask;
    return total;
}

#if __GNUC__ >= 8 /* Unrolling keeps the arrays of these loops in registers. */
#define FOR_EACH(n, count) _Pragma("GCC unroll 4") for (int n = 0; n < count; n++)
#else
#define FOR_EACH(n, count) for (int n = 0; n < count; n++)
#endif

/* Define the kernel `name` for one ISA. Each iteration computes two vectors of rows at each position.
 * The last vectors overlap earlier rows, so that no access is out of bounds. */
#define DEFINE_PRODUCT(isa, name, position_count, bits, is_signed, has_small_weights) \
    static isa##_TARGET void name##_##isa(const uint8_t *restrict x, int32_t *restrict sums, \
        const uint32_t *weights, int rows, int columns) \
    { \
        typedef isa##_lanes lanes; \
        typedef uint8_t bytes __attribute__((vector_size(sizeof(lanes)))); \
        const int lane_count = sizeof(lanes) / 4, offset = isa##_OFFSET(is_signed, has_small_weights); \
        const uint8_t sign = 1 << (bits - 1), mask = (1 << bits) - 1; \
        const lanes zero = {0}; \
        lanes initial_sums[position_count], total[position_count][2], w[2]; \
        FOR_EACH(n, position_count) \
            initial_sums[n] = zero + (offset ? -offset * sum_bytes(x + n * columns, columns, is_signed) : 0); \
        for (int row = 0; row < rows; row += 2 * lane_count) { \
            const int last_row = rows - lane_count; \
            const int first_row[2] = {row < last_row ? row : last_row, row + lane_count < last_row ? row + lane_count : last_row}; \
            FOR_EACH(n, position_count) \
                total[n][0] = total[n][1] = initial_sums[n]; \
            for (unsigned long quad = 0; quad < (unsigned)columns / 4; quad++) { \
                FOR_EACH(k, 2) { \
                    __builtin_memcpy(&w[k], weights + quad / (8 / bits) * (unsigned)rows + first_row[k], sizeof(lanes)); \
                    const bytes plane = (bytes)(w[k] >> (int)(quad % (8 / bits)) * bits) & mask; \
                    w[k] = (lanes)((bits == 8 ? plane : (plane ^ sign) - sign) + (uint8_t)offset); \
                } \
                FOR_EACH(n, position_count) { \
                    int32_t word; \
                    __builtin_memcpy(&word, x + n * columns + 4 * quad, sizeof word); \
                    FOR_EACH(k, 2) \
                        total[n][k] = isa##_accumulate_quads(total[n][k], w[k], zero + word, is_signed, has_small_weights); \
                } \
            } \
            FOR_EACH(n, position_count) \
                FOR_EACH(k, 2) { \
                    const lanes row_sums = total[n][k]; \
                    __builtin_memcpy(sums + n * rows + first_row[k], &row_sums, sizeof row_sums); \
                } \
        } \
    }

/* Call the kernel `name` for one ISA and return, if the ISA is supported and the rows fill a vector. */
#define TRY_PRODUCT(isa, name) \
    if (rows >= (int)sizeof(isa##_lanes) / 4 && isa##_IS_SUPPORTED) { \
        name##_##isa((const uint8_t *)x, sums, weights, rows, columns); \
        return; \
    }

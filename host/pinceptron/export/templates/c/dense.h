/* Add the products of the next two factors with the two int16 inputs in the word `pair`. */
static inline int32_t MODEL_add_pair(int32_t partial, const int32_t *factors, int32_t pair) {
    return partial + MODEL_read_constant(factors) * (int16_t)pair
        + MODEL_read_constant(factors + 1) * (pair >> 16);
}

/* A dense layer. Eight products just fit 32 bits, so each block is then carried into `total`. */
static inline int32_t MODEL_compute_sums(
    int32_t input_address, int32_t width, int32_t unit_count, int32_t factor_index, int32_t sum_index
) {
    const int32_t *factors = MODEL_factors + factor_index;
    int32_t *sum = MODEL_memory + sum_index, *sums_end = sum + unit_count;
    do {
        const int32_t *pairs = MODEL_memory + (input_address >> 2), *end = pairs + width / 8 * 4;
        int32_t total = 0, partial = MODEL_shl(MODEL_read_constant(factors++), MACRO_INPUT_BITS); /* the bias */
        for (;; pairs += 4, factors += 8) {
            total += partial >> MACRO_SUM_SHIFT;
            partial &= (1 << MACRO_SUM_SHIFT) - 1;
            if (pairs == end) break;
            partial = MODEL_add_pair(partial, factors, pairs[0]);
            partial = MODEL_add_pair(partial, factors + 2, pairs[1]);
            partial = MODEL_add_pair(partial, factors + 4, pairs[2]);
            partial = MODEL_add_pair(partial, factors + 6, pairs[3]);
        }
        for (end += width % 8 / 2; pairs != end; factors += 2) {
            partial = MODEL_add_pair(partial, factors, *pairs++);
        }
        if (width % 2) partial += MODEL_read_constant(factors++) * (int16_t)*pairs;
        *sum = total + (partial >> MACRO_SUM_SHIFT);
    } while (++sum != sums_end);
    return 0;
}

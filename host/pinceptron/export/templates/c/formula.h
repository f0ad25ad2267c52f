typedef struct { MODEL_column logarithm, column; int64_t low, high, weight; } MODEL_term;
MACRO_TABLE
static int64_t MODEL_sum; /* or MODEL_NO_SUM */

/* Scale mantissa x 2^exponent, and add it to the sum as input `index`. Index 0 starts a sum. */
static inline void MODEL_store_channel(int index, int32_t mantissa, int exponent) {
    MODEL_term term;
    int64_t value;
    MODEL_copy_constant(&term, &MODEL_terms[index], sizeof term);
    if (index == 0) MODEL_sum = MACRO_BIAS;
    if (term.logarithm.gain) {
        value = MODEL_scale_value(&MODEL_terms[index].logarithm, mantissa, exponent, MACRO_LOG_INPUT_LIMIT);
        mantissa = MODEL_log((int32_t)value);
        exponent = 0;
    }
    value = MODEL_scale_value(&MODEL_terms[index].column, mantissa, exponent, MACRO_TERM_LIMIT + 1);
    if (MODEL_sum == MODEL_NO_SUM || value < term.low || value > term.high) {
        MODEL_sum = MODEL_NO_SUM;
    } else { /* the product has up to 68 bits, so the low bits are multiplied separately */
        MODEL_sum += (value >> MACRO_PRODUCT_SHIFT) * term.weight;
        MODEL_sum += (value & ((1 << MACRO_PRODUCT_SHIFT) - 1)) * term.weight >> MACRO_PRODUCT_SHIFT;
    }
}

static inline void MODEL_push(void) {}
static inline int64_t MODEL_get_sum(void) { return MODEL_sum; }

static inline void MODEL_push_integers(const int32_t *readings) {
    int index;
    for (index = 0; index < MODEL_COLUMNS; index++) MODEL_store_channel(index, readings[index], 0);
}

/* Scale mantissa x 2^exponent, and store it as channel `index` of the next reading. */
static inline void MODEL_store_channel(int index, int32_t mantissa, int exponent) {
    const MODEL_column *log_scale = &MODEL_log_scales[index < MODEL_LOG_SCALE_COUNT ? index : 0];
    if (index < MODEL_LOG_SCALE_COUNT && MODEL_read_column(log_scale).gain) {
        mantissa = MODEL_log((int32_t)MODEL_scale_value(log_scale, mantissa, exponent, MACRO_LOG_INPUT_LIMIT));
        exponent = 0;
    }
    mantissa = (int32_t)MODEL_scale_value(&MODEL_channel_scales[index], mantissa, exponent, MACRO_INPUT_LIMIT);
    MODEL_store16(MODEL_READING_ADDRESS + 2 * (int32_t)index, mantissa);
}

static inline int32_t MODEL_scale_features(int32_t features, int32_t inputs) {
    int32_t index;
    for (index = 0; index < MACRO_INPUT_COUNT; index++) {
        int32_t feature = MODEL_signed16(MODEL_load16(features + 2 * index));
        int32_t input = (int32_t)MODEL_scale_value(&MODEL_feature_scales[index], feature, 0, MACRO_INPUT_LIMIT);
        MODEL_store16(inputs + 2 * index, input);
    }
    return 0;
}
